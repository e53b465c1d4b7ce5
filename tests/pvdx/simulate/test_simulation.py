from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.random import default_rng

from pvdx.simulate import Simulation, clean_cells, samples, taxonomy
from pvdx.simulate.cameras import CAMERAS, _misalign
from pvdx.simulate.cell import Cell
from pvdx.simulate.cracks import _distance, _hairline
from pvdx.simulate.defects import DEFECTS


@pytest.mark.parametrize("label", DEFECTS)
def test_a_defect_shows_under_its_mask_in_the_cameras_it_names_and_in_no_other(label):
    for seed in range(3):
        cell = Cell.procedural(96, default_rng(seed))
        defect = DEFECTS[label](cell, default_rng(seed))
        for modality, camera in CAMERAS.items():
            with_it, without = (camera(cell, some, default_rng(0)) for some in ([defect], []))
            change = np.abs(with_it.astype(float) - without)
            if modality in defect.visible_in:
                assert change[defect.mask].mean() > max(2, 1.5 * change[~defect.mask].mean())
            else:
                assert not change.any()


def test_a_third_of_the_defects_show_in_one_camera_only():
    rng = default_rng(0)
    cell = Cell.procedural(48, rng)
    alone = [len(draw(cell, rng).visible_in) == 1 for draw in DEFECTS.values() for _ in range(40)]
    assert np.mean(alone) == pytest.approx(1 / 3, abs=0.04)


def test_cracks_are_one_to_three_pixels_wide_at_ten_to_forty_percent():
    distance = _distance([np.c_[np.arange(0, 64, 0.25), np.full(256, 32.5)]], 64)
    profiles = [_hairline(distance, default_rng(seed))[1][:, 32] for seed in range(60)]
    depths = [profile.max() for profile in profiles]
    widths = [(profile >= profile.max() / 2).sum() for profile in profiles]
    assert 0.099 < min(depths) < 0.14
    assert 0.35 < max(depths) < 0.401
    assert (min(widths), max(widths)) == (1, 3)


def test_views_are_one_to_two_pixels_apart():
    dot = np.zeros((21, 21), np.float32)
    dot[10, 10] = 1
    for seed in range(20):
        moments = cv2.moments(_misalign(dot, default_rng(seed)))
        assert 0.97 < np.hypot(moments["m10"] - 10, moments["m01"] - 10) < 2.03


def test_busbars_are_found_whichever_way_the_cell_lies():
    pixels = np.full((100, 100), 180, np.uint8)
    pixels[:, [24, 25, 74, 75]] = 60
    cell = Cell.photographed(pixels, 100, default_rng(0))
    assert cell.busbars == pytest.approx([0.25, 0.75], abs=0.011)


def test_classes_are_even_and_split_seventy_fifteen_fifteen():
    counts = Counter((order.label, order.split) for order in Simulation(el_only=True).orders(160))
    for label in taxonomy(el_only=True).names:
        assert [counts[label, split] for split in ("train", "val", "test")] == [14, 3, 3]


def test_a_sample_keeps_its_backgrounds_split_and_group(tiny_dataset):
    cells = {cell.group: cell for cell in clean_cells(tiny_dataset)}
    drawn = list(samples(32, 0, list(cells.values()), size=48, el_only=True))
    assert {cell.label for cell in cells.values()} == {"clean"}
    assert {sample.split for sample in drawn} == {"train", "val", "test"}
    assert all(sample.split == cells[sample.group].split for sample in drawn)
    assert all({note.label for note in s.annotations} == {s.label} - {"clean"} for s in drawn)


def test_the_seed_decides_everything():
    first, again, other = (list(samples(4, seed, size=32)) for seed in (1, 1, 2))
    assert first == again
    assert first[1].images != other[1].images


@pytest.mark.parametrize("level", [0, 255])
def test_a_blank_background_still_gets_every_defect(tiny_dataset, level):
    blank = cv2.imencode(".png", np.full((20, 50), level, np.uint8))[1].tobytes()
    cell = replace(tiny_dataset.samples("train")[0], images={"el": blank})
    for sample in list(samples(22, 0, [cell], size=32)):
        assert (sample.label == "clean") == (not sample.annotations)
        assert all(note.rle.decode().any() for note in sample.annotations)
