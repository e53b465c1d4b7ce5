import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from model_loader import load_model
from pvdx.domain import Picture
from pvdx.images.pose import Pose
from pvdx.images.preprocess import Preprocessing, resize
from pvdx.models.cascade import Cascade
from pvdx.onnx_runtime import open_session
from revl.screen import Screen
from revl.screen.onnx import pixels
from revl.screen.onnx.runtime import OnnxNetwork
from tests.drawn import drawn_cell

SHAPES = [(40, 24), (24, 40), (64, 70), (301, 290), (50, 333), (200, 61), (168, 140)]


def blotches(shape, seed=0):
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(20, 120, (7, 7), np.uint8), shape[::-1])
    image[shape[0] // 3] = 5
    return image + rng.integers(0, 20, shape, np.uint8)


def tensor(image):
    return torch.from_numpy(np.ascontiguousarray(image)).float()[None]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("flips", [(), ("horizontal",), ("horizontal", "vertical")])
def test_the_graph_poses_and_resizes_as_opencv_does(shape, flips):
    for turns in range(4):
        image = np.ascontiguousarray(np.rot90(blotches(shape), turns))
        expected = resize(Pose.of(image, flips).apply(image), 84, 70)
        errors = (pixels.pose_and_resize(tensor(image), flips, 84, 70) - tensor(expected)).abs()
        assert errors.max() <= 1
        assert errors.mean() < 0.02


@pytest.mark.parametrize("shape", [(64, 48), (84, 56), (252, 252)])
def test_the_graph_exposes_and_equalises_as_opencv_does(shape):
    image = blotches(shape)
    exposed = Preprocessing(exposure=True).enhance(image, "el")
    equalised = Preprocessing(clahe=True).enhance(image, "el")
    assert (pixels.expose(tensor(image)) - tensor(exposed)).abs().max() <= 1
    assert (pixels.clahe(tensor(image), *shape) - tensor(equalised)).abs().max() <= 1


def run_file(file, image):
    session = open_session(file)
    outputs = session.run(None, {"image": np.dstack([image] * 3)})
    facts = json.loads(session.get_modelmeta().custom_metadata_map["pvdx"])
    return facts, {
        out.name: value for out, value in zip(session.get_outputs(), outputs, strict=True)
    }


def test_an_exported_file_alone_gives_the_verdicts_of_pvdx(
    pvdx, screen_model, tiny_dataset, tmp_path
):
    file, screen = tmp_path / "screen.onnx", Screen.load(screen_model)
    printed = pvdx(
        "export", screen_model, "--onnx", file, "--data", tiny_dataset.location, "--json"
    )
    assert (printed.json["images"], printed.json["same_label"]) == (24, 24)

    cell = drawn_cell(np.random.default_rng(1), cracked=True)
    for image in (np.rot90(resize(cell, 150, 140)) // 2, blotches((30, 90))):
        picture = Picture(np.ascontiguousarray(image), "el")
        facts, found = run_file(file, picture.pixels)
        probabilities = dict(zip(facts["classes"], found["probabilities"], strict=True))
        assert probabilities == pytest.approx(screen.decide([picture])[0].probabilities, abs=0.02)
        distance = screen.known.distance(screen.run([picture]).means)
        assert found["distance"] == pytest.approx(distance, abs=0.01)
        not_pv = screen.known.not_pv(screen.run([picture]).means)
        assert found["not_pv"] == pytest.approx(not_pv, abs=0.3)
    limits = Cascade(screen, None, [screen_model]).rule.policy
    assert (facts["clean_above"], facts["most_distance"]) == (
        limits.clean_above,
        screen.known.limit,
    )


def test_a_screen_of_the_first_release_is_exported(pvdx, tmp_path):
    stored = Path(__file__).parents[1] / "serve_apps/format_1/models.tar.xz"
    shutil.unpack_archive(stored, tmp_path, filter="data")
    file = tmp_path / "screen.onnx"
    assert "only a screen" in pvdx("export", tmp_path / "reasoning", "--onnx", file).stderr
    assert pvdx("export", tmp_path / "screen", "--onnx", file).code == 0
    _, found = run_file(file, drawn_cell(np.random.default_rng(0), cracked=True))
    assert found["probabilities"][1] == pytest.approx(0.6196, abs=0.01)


def test_on_a_cpu_a_screen_gives_torchs_results_and_soon_needs_no_torch(
    screen_model, tiny_dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    pictures = [sample.picture() for sample in tiny_dataset.samples("test")[:5]]
    ours, theirs = load_model(screen_model, "cpu"), Screen.load(screen_model)
    assert isinstance(ours.network, OnnxNetwork)
    for a, b in zip(ours.run(pictures), theirs.run(pictures), strict=True):
        assert a == pytest.approx(b, abs=1e-3)

    code = (
        "import os, sys, model_loader; model_loader.load_model(sys.argv[1], 'cpu'); "
        "print('torch' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    said = subprocess.check_output([sys.executable, "-c", code, screen_model], env=environment)
    assert said.split() == [b"False", b"1"]


@pytest.mark.parametrize("fault", ["damaged", "unwritable"])
def test_a_cache_that_fails_leaves_the_screen_on_torch(screen_model, tmp_path, monkeypatch, fault):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if fault == "damaged":
        load_model(screen_model, "cpu")
        next(tmp_path.glob("pvdx/*.onnx")).write_bytes(b"cut")
    else:
        (tmp_path / "pvdx").write_text("a file in its place")
    assert isinstance(load_model(screen_model, "cpu").network, torch.nn.Module)
    assert not list(tmp_path.glob("pvdx/*.onnx"))
