import cv2
import numpy as np
import pytest

from pvdx.field.cells.grid import UNIT_SQUARE, project, rescaling
from seg.registration import register
from seg.registration.keypoints import enhanced_correlation, reprojection_error
from tests.pvdx.field.modules import module
from tests.seg.registration.scenes import SIZE, displacement, farm

VISIBLE, THERMAL = farm(0)
PLACES = (0.1 + 0.8 * UNIT_SQUARE) * SIZE


def miss(found, applied):
    """How far from their true places points of the fixed image come back, at worst."""
    assert found.status == "ok", found.reason
    return np.linalg.norm(project(found.homography @ applied, PLACES) - PLACES, axis=1).max()


def turned(degrees, scale=1.0):
    return np.r_[cv2.getRotationMatrix2D((240, 192), degrees, scale), [(0, 0, 1)]]


@pytest.mark.parametrize("seed", range(4))
def test_structure_aligns_thermal_to_visible(seed):
    moving = cv2.warpPerspective(THERMAL, displacement(seed), SIZE)
    found = register(VISIBLE, moving)
    assert miss(found, displacement(seed)) < 1
    assert (found.method, found.error_px < 1) == ("structure", True)
    inner = np.s_[40:-40, 40:-40]
    assert np.abs(found.warp(moving)[inner] - THERMAL[inner].astype(int)).mean() < 3


def test_the_papers_method_does_not_survive_reversed_contrast():
    assert register(VISIBLE, 255 - VISIBLE, method="paper").status == "failed"
    assert register(VISIBLE, 255 - VISIBLE).status == "ok"


@pytest.mark.parametrize(
    ("applied", "size"),
    [
        (rescaling(0.5, 0.5) @ displacement(5), (240, 192)),
        (np.array([[1.6, 0, -220], [0, 1.6, -60], [0, 0, 1]]), SIZE),
        (turned(172), SIZE),
    ],
    ids=["smaller", "narrower", "upside down"],
)
def test_sizes_fields_of_view_and_turns_may_differ(applied, size):
    assert miss(register(VISIBLE, cv2.warpPerspective(THERMAL, applied, size)), applied) < 2.5


def test_the_homography_is_at_the_files_own_sizes():
    large = cv2.resize(np.dstack([VISIBLE] * 3), None, fx=5, fy=5)
    found = register(large, THERMAL)
    assert np.abs(project(found.homography, PLACES) - (5 * PLACES + 2)).max() < 4
    assert found.warp(THERMAL).shape == found.confidence().shape == large.shape[:2]


def test_sift_aligns_like_modalities():
    moving = cv2.warpPerspective(VISIBLE, turned(35, 0.8), SIZE)
    found = register(VISIBLE, moving, like_modalities=True)
    assert miss(found, turned(35, 0.8)) < 0.5
    assert found.method == "sift"


def test_reprojection_error_is_the_mean_distance():
    shift = np.array([[1, 0, 3], [0, 1, 0], [0, 0, 1.0]])
    assert reprojection_error(shift, np.zeros((2, 2)), np.array([[0, 4], [3, 1]])) == 3


def test_ecc_mends_a_rough_homography():
    applied = displacement(1, 3)
    moving = cv2.warpPerspective(THERMAL, applied, SIZE, borderMode=cv2.BORDER_REFLECT)
    mended = enhanced_correlation(THERMAL, moving, np.eye(3))
    assert np.abs(project(mended @ applied, PLACES) - PLACES).max() < 0.3


@pytest.mark.parametrize(
    "other",
    [
        farm(1)[1],
        np.random.default_rng(0).integers(0, 256, (300, 200), np.uint8),
        np.zeros((100, 100), np.uint8),
        np.full((16, 700), 9, np.uint8),
        np.zeros((4, 4), np.uint8),
    ],
    ids=["same panels, other ground", "noise", "black", "strip", "tiny"],
)
def test_unrelated_images_fail(other):
    found = register(VISIBLE, other)
    assert (found.status, found.error_px, bool(found.reason)) == ("failed", None, True)
    assert not found.confidence().any()


def test_confidence_falls_where_the_images_disagree():
    moving = THERMAL.copy()
    moving[180:380, :150] = np.roll(THERMAL, (12, 12), (0, 1))[180:380, :150]
    confidence = register(VISIBLE, moving[:, :-30]).confidence()
    assert confidence[240:330, 30:100].mean() < 0.3 < 0.7 < confidence[:150, 200:400].mean()
    assert not confidence[:, -25:].any()


@pytest.mark.parametrize("gap", [3, 0], ids=["grid", "outline only"])
def test_corners_align_one_module(gap):
    el = module(6, 10).seen(tilt=15, roll=-9, margin=0.4).exposed()
    warm = module(6, 10, cell=(20, 20), gap=gap // 3, busbars=(), spread=0, seed=1)
    thermal = warm.seen(pan=-12, roll=6, margin=0.2).exposed(blur=1.5)
    found = register(el.pixels, thermal.pixels)
    centres = project(found.homography, thermal.corners.mean(2) - 0.5) + 0.5
    assert found.status == "ok"
    assert np.linalg.norm(centres - el.corners.mean(2), axis=-1).max() < 6


def test_modules_of_different_grids_fail():
    first, second = (module(6, n, seed=n).seen().exposed().pixels for n in (10, 12))
    assert register(first, second).status == "failed"


def test_detail_shows_that_a_module_is_upside_down():
    pixels = module(6, 10, spread=0.3, dead={(1, 2), (4, 4), (2, 8)}).seen().exposed().pixels
    found = register(pixels, pixels[::-1, ::-1])
    assert project(found.homography, (0, 0)) == pytest.approx(
        np.array(pixels.shape[::-1]) - 1, abs=2
    )


def test_a_cell_with_only_busbars_to_go_by_is_shifted():
    cell = module(1, 1, cell=(236, 236), chamfer=20).seen(margin=0.02)
    other = module(1, 1, cell=(236, 236), chamfer=20, seed=1).seen(margin=0.02).exposed(0.3, 3, 3)
    found = register(cell.exposed().pixels, np.roll(other.pixels, (2, -1), (0, 1)))
    assert found.status == "ok"
    assert project(found.homography, (120, 120)) == pytest.approx((121, 118), abs=1)
