"""The classifier that comes with pvdx, which is also a stored sample of today's screen."""

import cv2
import numpy as np
import pytest

from model_loader import load_model
from pvdx.domain import Picture
from pvdx.images.pose import without_palette
from pvdx.inspection.frames import CLASSIFIER
from pvdx.simulate.not_pv import not_pv


def test_it_gives_the_probabilities_that_it_gave_when_it_was_stored():
    module = np.random.default_rng(0).normal(140, 1.5, (40, 24))
    module[12:16, 8:12] += 40
    (found,) = load_model(CLASSIFIER, "cpu").decide([Picture(module.astype(np.uint8), "ir")])
    stored = {"clean": 0.009, "cell": 0.6561, "soiling": 0.1811}
    assert {name: found.probabilities[name] for name in stored} == pytest.approx(stored, abs=2e-3)


@pytest.mark.parametrize("palette", [cv2.COLORMAP_INFERNO, cv2.COLORMAP_JET, cv2.COLORMAP_HOT])
def test_a_palette_is_taken_off(palette):
    module = np.random.default_rng(0).normal(140, 1.5, (40, 24))
    module[12:16, 8:12] += 60
    grey = cv2.GaussianBlur(module, (0, 0), 1).astype(np.uint8)
    coloured = cv2.applyColorMap(grey, palette)[..., ::-1].copy()
    assert np.abs(without_palette(Picture(coloured, "ir")) - grey.astype(int)).max() <= 3
    assert load_model(CLASSIFIER, "cpu").decide([Picture(coloured, "ir")])[0].unjudged is None


def test_it_refuses_drawn_pictures_without_pv_that_it_never_saw():
    rng = np.random.default_rng(7)
    pictures = [not_pv((300, 400), "ir", rng) for _ in range(40)]
    found = load_model(CLASSIFIER, "cpu").decide(pictures)
    assert sum(not each.unjudged for each in found) <= 2  # some are drawn nearly blank


def test_its_weights_are_under_six_megabytes():
    assert CLASSIFIER.files()["model.safetensors"] < 6_000_000
