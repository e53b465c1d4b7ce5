"""Single frames, through the pipeline that the endpoints use."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from pvdx.flight.camera import camera_axes, to_gps, to_metres
from pvdx.flight.pose_tags import read_pose
from pvdx.flight.simulate.flight import SimulatedFlight, true_module
from pvdx.flight.simulate.textures import rough
from pvdx.inspection.inputs import InputFile, ModuleFiles
from pvdx.inspection.review.stored import StoredReport
from tests.pvdx.inspection.rules import Classifier, cell, inspector, lone, module, png

FAULTS = {
    (0, 0, 1): ("cell", 14),
    (0, 1, 3): ("cell_multi", 12),
    (0, 0, 5): ("patchwork", 8),
    (0, 1, 7): ("diode", 4),
    (0, 0, 9): ("offline_module", 4),
}
PATTERNS = ("hot_cell", "hot_cells", "patchwork", "warm_substring", "warm_module")


def one_frame(**settings):
    """The frame over the middle of a lone table."""
    flight = SimulatedFlight(
        **{"lines": 1, "tables_per_line": 1, "columns": 12, "step": 6} | settings
    )
    frames = flight.frames()
    next(frames)
    return next(frames)


def inspect(data, *models):
    return inspector(*models).inspect([lone("frame", data)], previews=True)[0]


def by_truth(found, frame):
    modules = (each.module for each in found.frame_modules)
    return {true_module(m.sightings[0], {"frame": frame.modules}): m for m in modules}


def faults_of(found, frame):
    return {key: m.faults[0].kind for key, m in by_truth(found, frame).items() if m.faults}


@pytest.fixture(scope="module")
def faulty():
    return one_frame(faults=FAULTS, heading=20)


@pytest.mark.parametrize(
    "view", [{"heading": 0}, {"heading": 135, "height": 40}, {"heading": 0, "pitch": -65}], ids=str
)
def test_each_whole_module_is_outlined_once_and_hot_soil_is_no_fault(view):
    frame = one_frame(ground_k=25, **view)
    found = inspect(frame.encoded())
    assert len(found.frame_modules) == len(frame.modules) == found.findings[0].modules_in_frame
    assert by_truth(found, frame).keys() == frame.modules.keys()
    assert found.module.severity.level == "none"
    assert found.module.gps is None, "the drone's position is not a module's"


def test_each_pattern_is_named_and_its_rise_measured(faulty):
    found = inspect(faulty.encoded())
    assert faults_of(found, faulty) == dict(zip(FAULTS, PATTERNS, strict=True))
    rises = {each.module.module: each.findings[0].thermal.rise_k for each in found.frame_modules}
    for key, (_, rise) in FAULTS.items():
        assert rises[by_truth(found, faulty)[key].module] == pytest.approx(rise, rel=0.25)
    assert found.module.severity == found.frame_modules[0].module.severity
    assert "5 of them faulty" in found.module.account


def test_a_run_of_warm_modules_is_a_string_fault():
    run = [(0, 0, column) for column in range(2, 8)]
    frame = one_frame(faults=dict.fromkeys(run, ("offline_module", 3.5)), heading=0)
    assert faults_of(inspect(frame.encoded()), frame) == dict.fromkeys(run, "warm_string")


def test_a_table_that_cools_towards_its_end_has_no_warm_string():
    frame = one_frame(heading=0)
    last = frame.modules[0, 0, 11][:, 0]
    cooling = np.clip((np.arange(640) - last.min()) / np.ptp(last), 0, 1) * 4
    cooled = replace(frame, celsius=frame.celsius - cooling.astype(np.float32))
    assert not faults_of(inspect(cooled.encoded()), frame)


@pytest.mark.parametrize("palette", [cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET])
def test_a_palette_frame_gives_patterns_and_never_degrees(faulty, palette):
    found = inspect(faulty.encoded(palette))
    flagged = faults_of(found, faulty)
    assert {(0, 0, 1), (0, 0, 5)} <= flagged.keys() <= FAULTS.keys()
    assert found.module.severity.level == "low"
    assert not any(each.findings[0].thermal for each in found.frame_modules)
    assert " K " not in found.module.account


def test_glint_is_no_fault():
    found = inspect(one_frame(glint_k=60, heading=90).encoded())
    levels = {each.module.severity.level for each in found.frame_modules}
    assert "unknown" in levels
    assert levels <= {"none", "unknown", "low"}


def test_frames_of_bare_ground_or_from_far_away_are_unknown_with_the_reason():
    frame = one_frame()
    soil = 45 + 6 * rough(np.random.default_rng(0), (512, 640), 3)
    bare = inspect(replace(frame, celsius=soil).encoded())
    far = inspect(one_frame(height=70, columns=30).encoded())
    assert "no whole modules" in bare.findings[0].unjudged
    assert "too far away" in far.findings[0].unjudged
    for found in (bare, far):
        assert (found.module.severity.level, found.module.gps) == ("unknown", None)


def test_a_grey_frame_needs_no_tags_and_no_usual_size(faulty):
    grey = np.clip((faulty.celsius - 25) * 7, 0, 255).astype(np.uint8)
    found = inspect(png(cv2.resize(grey, (800, 640))))
    assert found.findings[0].modality == "ir"
    assert len(found.frame_modules) == len(faulty.modules)
    assert all(each.module.module.startswith("frame#") for each in found.frame_modules)
    assert not any(each.module.gps for each in found.frame_modules)


def test_images_of_one_module_or_cell_are_no_frames(faulty):
    el = cv2.resize(module(6, 10).pixels, (640, 512))
    half_cut = cv2.resize(module(6, 20, cell=(30, 60)).pixels, (640, 512))
    left, top = faulty.modules[0, 0, 5].min(0).astype(int) - 6
    near = np.clip((faulty.celsius[top : top + 75, left : left + 75] - 25) * 7, 0, 255)
    close_up = cv2.resize(near, (640, 512), interpolation=cv2.INTER_CUBIC).astype(np.uint8)
    for pixels in (el, half_cut, close_up, cv2.resize(close_up, (24, 40)), cell()):
        assert inspect(png(pixels)).findings[0].modules_in_frame is None


def test_a_black_hot_frame_is_not_passed_as_sound(faulty):
    grey = np.interp(faulty.celsius, np.percentile(faulty.celsius, (0.5, 99.9)), (0, 255))
    white_hot, black_hot = (inspect(png(shades.astype(np.uint8))) for shades in (grey, 255 - grey))
    assert white_hot.module.severity.level == "low"
    assert black_hot.module.severity.level == "unknown"
    assert "black-hot" in black_hot.findings[0].unjudged


def test_a_row_of_buttons_is_no_plant():
    screenshot = np.full((480, 640), 120, np.uint8)
    for row, column in np.ndindex(2, 12):
        cv2.rectangle(screenshot, (100 + 32 * column, 200 + 52 * row, 32, 52), 170, cv2.FILLED)
        cv2.rectangle(screenshot, (100 + 32 * column, 200 + 52 * row, 32, 52), 40, 2)
    assert inspect(png(screenshot)).findings[0].modules_in_frame is None


def test_a_brick_wall_is_no_plant():
    y, x = np.mgrid[:512, :640]
    mortar = (y % 32 < 3) | ((x + y // 32 % 2 * 30) % 60 < 3)
    wall = cv2.GaussianBlur(np.where(mortar, 60, 170).astype(np.uint8), (0, 0), 0.8)
    assert inspect(png(wall)).findings[0].modules_in_frame is None


def test_a_users_model_gets_the_modules_and_neither_the_frame_nor_its_photo(faulty):
    model = Classifier(modalities=("ir", "rgb"), unit="module")
    photo = png(np.random.default_rng(0).integers(0, 255, (300, 400, 3), np.uint8))
    files = InputFile("frame", faulty.encoded()), InputFile("photo", photo, "rgb")
    [found] = inspector(model).inspect([ModuleFiles("shot", files)])
    pictures = [picture for call in model.calls for picture in call]
    assert len(pictures) == len(faulty.modules)
    assert all(1.4 < p.pixels.shape[0] / p.pixels.shape[1] < 1.8 for p in pictures)
    assert all(each.module.label for each in found.frame_modules)


def test_a_stored_report_of_a_flight_opens(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "report")
    with StoredReport.open(folder) as stored:
        hot, sound = (found.module for found in stored.results.by_priority())
        assert (stored.results.tally.files, stored.results.tally.frames) == (1, 1)
    assert (hot.module, hot.faults[0].kind, hot.severity.level) == ("T1-R2-M5", "hot_cell", "high")
    assert (sound.severity.level, sound.sightings[0].file) == ("none", "/flight/DJI_0002_T.tif")


def test_the_pose_is_read_from_the_tags(faulty):
    pose = read_pose(faulty.encoded(cv2.COLORMAP_HOT), (1, 2))
    assert (pose.height, pose.yaw, pose.pitch) == (25.5, 23, -90)
    assert pose.focal == pytest.approx(1.25, rel=0.02)
    assert read_pose(png(cell()), (1, 2)) is None


def test_site_coordinates_follow_the_compass_and_the_globe():
    right, down, ahead = camera_axes(yaw=90, pitch=-90)
    assert np.allclose([right, down, ahead], [(0, -1, 0), (-1, 0, 0), (0, 0, -1)])
    # At 45 degrees north, a degree is 78,847 m of longitude and 111,132 m of latitude.
    metres = to_metres([45.001, 7.001], (45, 7))
    assert metres == pytest.approx([78.847, 111.132], abs=0.01)
    assert to_gps(metres, (45, 7)) == pytest.approx([45.001, 7.001], abs=1e-9)
