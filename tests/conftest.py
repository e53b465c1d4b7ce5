import json
import os
from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def cluster():
    """One embedded Ray for the whole run."""
    from ray_jobs.cluster import connect

    with connect():
        yield


@dataclass(frozen=True)
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.code == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture(scope="session")
def pvdx():
    """Runs the command in this process. Ask for `cluster` too if the command needs Ray."""
    from ray_jobs.cli import app

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr)

    return run


def drawn_cell(rng, cracked):
    """A bright 64 px cell with two busbars, and a wide dark line if it is cracked."""
    pixels = rng.normal(170, 8, (64, 64)).clip(0, 255).astype(np.uint8)
    pixels[[20, 43]] = 70
    if cracked:
        top, bottom = rng.integers(8, 56, 2).tolist()
        cv2.line(pixels, (top, 0), (bottom, 63), 15, 9)
    return pixels


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    """96 EL cells, `clean` and `crack` in turn: 48 to train on, 24 to validate, 24 to test."""
    from pvdx.data.dataset import Sample
    from pvdx.data.writer import write_dataset
    from pvdx.storage import Location
    from pvdx.taxonomy import Taxonomy

    rng, revl8 = np.random.default_rng(0), Taxonomy.load("revl8")
    taxonomy = Taxonomy(name="tiny", clean="clean", classes=(revl8["clean"], revl8["crack"]))
    samples = [
        Sample(
            id=f"cell{n}",
            split=split,
            label=taxonomy.names[n % 2],
            group=f"cell{n}",
            source=f"cell{n}.png",
            origin="drawn",
            images={"el": cv2.imencode(".png", drawn_cell(rng, n % 2))[1].tobytes()},
        )
        for n, split in enumerate(["train"] * 48 + ["val"] * 24 + ["test"] * 24)
    ]
    out = Location.of(tmp_path_factory.mktemp("tiny") / "dataset")
    return write_dataset(out, samples, taxonomy=taxonomy, unit="cell", provenance="simulated")


@pytest.fixture(scope="session")
def screen_model(tmp_path_factory, tiny_dataset):
    """The model folder of a small screen that has learnt `tiny_dataset`."""
    from pvdx.runs.session import Session
    from pvdx.storage import Location
    from revl.screen.training import ScreenRecipe, train_screen
    from tests.revl.test_screen import TINY

    run = tmp_path_factory.mktemp("screen")
    train_screen(ScreenRecipe(**TINY), Session(Location.of(run), tiny_dataset))
    return run / "model"


@pytest.fixture(scope="session")
def reasoning_model(tmp_path_factory, tiny_dataset):
    from tests.revl import tiny

    return tiny.reasoning_model(tmp_path_factory.mktemp("reasoning"), tiny_dataset)


@pytest.fixture(scope="session")
def segmentation_model(tmp_path_factory, tiny_dataset):
    from tests.seg import tiny

    return tiny.segmentation_model(tmp_path_factory.mktemp("segmentation"), tiny_dataset)
