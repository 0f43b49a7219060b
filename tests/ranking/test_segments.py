import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.ranking import segments

WORD_COUNT = 5


def make_segment(lists):
    values = np.array([value for each in lists for value in each], np.uint16)
    return segments.Segment(np.cumsum([0, *map(len, lists)]), (values,))


word_lists = st.lists(st.lists(st.integers(0, 999), max_size=6), min_size=WORD_COUNT, max_size=WORD_COUNT)


@given(st.lists(word_lists, min_size=1, max_size=4), st.sampled_from([1, 7, 1000]))
def test_a_merge_concatenates_each_list(sources, chunk_size):
    expected = make_segment([[value for each in sources for value in each[w]] for w in range(WORD_COUNT)])
    parts = [*map(make_segment, sources)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "MERGE_CHUNK_SIZE", chunk_size)
        column = np.concatenate([*segments.iter_merged_column(parts, 0)])
    assert column.tolist() == expected.columns[0].tolist()
    assert segments.merge_offsets(parts).tolist() == expected.offsets.tolist()
