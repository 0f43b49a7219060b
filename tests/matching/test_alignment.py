import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike.matching.alignment import IDENTITY, compose_alignments, invert_alignment


@given(st.floats(0.3, 3), st.floats(0, 6.3), st.floats(-1, 1), st.sampled_from([-1, 1]))
def test_an_alignment_and_its_inverse_cancel(scale, angle, shift, chirality):
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    alignment = (cos * chirality, -sin, shift, sin * chirality, cos, 0.2)
    assert compose_alignments(alignment, invert_alignment(alignment)) == pytest.approx(IDENTITY, abs=1e-9)
