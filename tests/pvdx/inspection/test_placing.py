import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pvdx.field.cells import Quad
from pvdx.inspection.placing import place_mask
from tests.pvdx.inspection.rules import mask_of


@settings(derandomize=True, deadline=None, max_examples=150)
@given(arrays(bool, (6, 5)), st.integers(-6, 9), st.integers(-7, 7), st.sampled_from([6, 8]))
def test_a_shifted_mask_equals_one_pasted_on_a_canvas(drawn, left, top, height):
    canvas = np.zeros((40, 40), bool)
    canvas[top + 10 : top + 16, left + 10 : left + 15] = drawn
    expected = canvas[10 : 10 + height, 10:19]
    cut = Quad(corners=np.add([(0, 0), (5, 0), (5, 6), (0, 6)], (left, top)).tolist())
    placed = place_mask(mask_of(drawn), cut, expected.shape)
    assert placed == (mask_of(expected) if expected.any() else None)
