import cv2
import numpy as np
import pytest

from pvdx.masks import Rle
from seg.patches import Patch, clean, distinct


def line(start, end, width=1, size=100):
    return cv2.line(np.zeros((size, size), np.uint8), start, end, 1, width) > 0


def patch_of(mask, score=1.0, label=0):
    return Patch.cropped(label, score, 0, 0, mask)


def pieces(mask):
    return cv2.connectedComponents(mask.astype(np.uint8))[0] - 1


def test_clean_up_keeps_a_one_pixel_crack_and_removes_specks_and_pinholes():
    wanted = line((5, 5), (60, 47))
    wanted[70:90, 70:90] = True
    noisy = wanted.copy()
    noisy[3, 80], noisy[80, 80] = True, False
    assert (clean(noisy, min_area=4) == wanted).all()


@pytest.mark.parametrize("side", [23, 60, 100, 117, 333])
@pytest.mark.parametrize("end", [(90, 90), (90, 10), (90, 37)])
def test_a_one_pixel_crack_stays_whole_and_in_place_at_any_size(side, end):
    resized = patch_of(line((10, 10), end)).resized((100, 100), (side, side))
    assert pieces(resized.mask) == 1
    expected = np.multiply((10, 10, end[0] + 1, end[1] + 1), side / 100)
    assert resized.box == pytest.approx(expected, abs=1)


def test_enlarging_keeps_the_area():
    disc = cv2.circle(np.zeros((100, 100), np.uint8), (40, 50), 20, 1, -1) > 0
    assert patch_of(disc).resized((100, 100), (300, 200)).area == pytest.approx(
        6 * disc.sum(), 0.02
    )


@pytest.mark.parametrize("seed", range(30))
def test_run_lengths_are_those_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 7, 2)) < rng.uniform(0.3, 1.2)
    mask[rng.integers(len(mask)), -1] = True
    assert patch_of(mask).rle(mask.shape) == Rle.encode(mask)


@pytest.mark.parametrize(
    ("mask", "length"),
    [
        (line((10, 10), (89, 10)), 80),
        (line((10, 10), (90, 50)), 90.4),
        (line((10, 10), (70, 90), width=2), 101),
        (line((10, 10), (10, 70)) | line((10, 70), (70, 70)), 121),
        (cv2.circle(np.zeros((100, 100), np.uint8), (50, 50), 20, 1, -1) > 0, 41),
    ],
)
def test_length_follows_a_line_and_crosses_a_blot(mask, length):
    assert patch_of(mask).length == pytest.approx(length, rel=0.05)


def test_half_of_a_crack_is_a_duplicate_but_a_crossing_crack_is_not():
    whole, half = patch_of(line((0, 0), (80, 80)), 0.9), patch_of(line((0, 0), (30, 30)), 0.8)
    crossing, other_class = patch_of(line((0, 80), (80, 0)), 0.7), patch_of(whole.mask, 0.6, 1)
    assert distinct([other_class, half, crossing, whole]) == [whole, crossing, other_class]


def test_a_box_gives_at_least_one_pixel_inside_the_image():
    assert Patch.of_box(0, 1, (-9, 6, 24, 200), 4, (50, 60)).box == (0, 10, 20, 50)
    assert Patch.of_box(0, 1, (70, 5, 72, 6), 4, (50, 60)).box == (59, 9, 60, 10)
