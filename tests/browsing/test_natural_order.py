import os

from hypothesis import given
from hypothesis import strategies as st

from lookalike.browsing.natural_order import compute_sort_key


def test_names_sort_as_in_a_file_manager():
    names = [
        "2.jpg",
        "10.jpg",
        "a.jpg",
        "a copy.jpg",
        "apple",
        "Éclair",
        "img1",
        "img02",
        "IMG3",
        "img10",
        "Zebra",
    ]
    expected = [*map(os.fsencode, names)]
    shuffled = expected[1::2] + expected[::2]
    assert sorted(shuffled, key=compute_sort_key) == expected


@given(st.lists(st.tuples(st.integers(0, 10**30), st.integers(0, 999)), unique=True), st.integers(0, 5))
def test_numbers_sort_by_value(pairs, width):
    def format_name(pair):
        return f"IMG {pair[0]:0{width}} ({pair[1]}).jpg".encode()

    assert sorted(map(format_name, pairs), key=compute_sort_key) == [*map(format_name, sorted(pairs))]
