import numpy as np
import pytest

from seg.segmenter import Segmenter
from tests.conftest import drawn_cell


@pytest.fixture(scope="module")
def segmenter(segmentation_model):
    return Segmenter.load(segmentation_model)


def test_draws_the_crack_and_leaves_a_clean_cell_alone(segmenter):
    rng = np.random.default_rng(5)
    cracked, clean = drawn_cell(rng, True), drawn_cell(rng, False)
    [mask], nothing = segmenter.segment([{"el": cracked}, {"el": clean}])
    drawn, true = mask.rle.decode(), cracked < 40
    assert (drawn & true).sum() / (drawn | true).sum() > 0.8
    assert nothing == []
