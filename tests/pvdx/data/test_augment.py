import numpy as np
import pytest

from pvdx.data.augment import ANGLES, Augmentation

BOTH = ("horizontal", "vertical")


def test_a_quarter_turn_goes_anticlockwise_after_the_flip():
    assert Augmentation(angle=90).point(0.9, 0.5) == pytest.approx((0.5, 0.1))
    assert Augmentation(flip_horizontal=True, angle=90).point(0.9, 0.5) == pytest.approx((0.5, 0.9))


@pytest.mark.parametrize("seed", range(30))
def test_image_mask_box_and_point_move_together(seed):
    augmentation = Augmentation.draw(np.random.default_rng(seed), BOTH)
    mask = np.zeros((80, 120), bool)
    mask[20:30, 66:90] = True

    moved = augmentation.mask(mask)

    bright = augmentation.image(mask * np.uint8(255)) > 110
    assert (bright & moved).sum() / (bright | moved).sum() > 0.85
    ys, xs = np.nonzero(moved)
    extent = (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
    assert augmentation.box((66, 20, 90, 30), mask.shape) == pytest.approx(extent, abs=1.5)
    centre = ((xs.mean() + 0.5) / 120, (ys.mean() + 0.5) / 80)
    assert augmentation.point(78 / 120, 25 / 80) == pytest.approx(centre, abs=0.005)


def test_draws_cover_the_papers_changes_and_only_the_allowed_flips():
    rng = np.random.default_rng(0)
    draws = [Augmentation.draw(rng, ("horizontal",)) for _ in range(300)]

    assert {draw.angle for draw in draws} == {0, *ANGLES}
    assert {draw.brightness for draw in draws} == {0.8, 1, 1.2}
    assert {draw.contrast for draw in draws} == {1, 1.3}
    assert {(draw.flip_horizontal, draw.flip_vertical) for draw in draws} == {
        (False, False),
        (True, False),
    }


def test_only_the_papers_method_leaves_black_corners():
    pixels = np.full((32, 32), 100, np.uint8)
    assert Augmentation(angle=30).image(pixels).min() == 100
    assert Augmentation(angle=30, black_corners=True).image(pixels)[0, 0] == 0
    assert Augmentation.draw(np.random.default_rng(0), BOTH, "paper").black_corners


def test_brightness_contrast_and_noise_have_their_stated_sizes():
    pixels = np.repeat([[80], [120]], 400, axis=1).repeat(4, axis=0).astype(np.uint8)
    assert np.unique(Augmentation(brightness=1.2).image(pixels)).tolist() == [96, 144]
    assert np.unique(Augmentation(contrast=1.3).image(pixels)).tolist() == [74, 126]
    assert np.ptp(Augmentation(noise_seed=1).image(pixels) - pixels.astype(int)) == 26
