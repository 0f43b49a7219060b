import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.text import escape_csv_cell, escape_unprintable, format_ignored_suffixes, format_size


@given(st.binary().map(lambda data: data.decode(errors="surrogateescape")) | st.text())
def test_any_text_is_escaped_to_one_printable_line(text):
    escaped = escape_unprintable(text)
    assert len(escaped.encode().splitlines()) <= 1
    assert not any(ord(character) < 32 for character in escaped)
    assert escape_unprintable(escaped) == escaped
    assert not escape_csv_cell(text).lstrip().startswith(tuple("=+-@"))


@pytest.mark.parametrize(
    ("size", "expected"),
    [(999, "999 bytes"), (999_949, "999.9 kB"), (999_950, "1.0 MB"), (2.5e15, "2500.0 TB")],
)
def test_sizes_use_decimal_units(size, expected):
    assert format_size(size) == expected


def test_rare_suffixes_are_summed():
    counts = {"": 5} | {f".{letter}": 2 for letter in "abcdefghi"}
    text = format_ignored_suffixes(counts)
    assert text.startswith("23 ignored by suffix (5 without one, 2 .a, ")
    assert text.endswith("2 .g, 4 with others)")
