import numpy as np
import pytest

from pvdx.domain import Picture
from pvdx.images.preprocess import Preprocessing

RNG = np.random.default_rng(0)
EL = [Picture(RNG.normal(60, 6, (64, 64)).astype(np.uint8), "el") for _ in range(4)]
RGB = [Picture(RNG.integers(0, (80, 160, 240), (32, 48, 3), np.uint8), "rgb") for _ in range(4)]


@pytest.mark.parametrize("clahe", [False, True])
@pytest.mark.parametrize("pictures", [EL, RGB])
def test_each_modality_is_standardised_by_its_own_training_images(pictures, clahe):
    stored = Preprocessing.fit(EL + RGB, clahe=clahe).model_dump_json()
    preprocessing = Preprocessing.model_validate_json(stored)

    batch = np.stack([preprocessing.apply(p.pixels, p.modality) for p in pictures])

    assert (batch.dtype, batch.shape) == (np.float32, (4, 3, *pictures[0].pixels.shape[:2]))
    np.testing.assert_allclose(batch.mean(axis=(0, 2, 3)), 0, atol=1e-3)
    np.testing.assert_allclose(batch.std(axis=(0, 2, 3)), 1, atol=1e-3)


def test_a_later_image_does_not_change_the_statistics():
    brighter = Preprocessing.fit(EL).apply(EL[0].pixels + 60, "el")
    assert brighter.mean() == pytest.approx(10, abs=0.3)


def test_clahe_raises_the_contrast_of_el_only():
    clahe, pixels = Preprocessing(clahe=True), EL[0].pixels
    assert clahe.enhance(pixels, "el").std() > 2 * pixels.std()
    assert clahe.enhance(pixels, "ir") is pixels
