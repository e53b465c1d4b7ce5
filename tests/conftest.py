import json
import os
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from pvdx.storage import Location
from tests.drawn import drawn_dataset

os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture(scope="session")
def cluster():
    """One embedded Ray for the whole run."""
    from ray_jobs.cluster import connect

    with connect():
        yield


@pytest.fixture
def s3_address():
    """Of an S3 server of the test's own."""
    # Not at the top: vLLM's CPU build looks into every loaded module, and trips over Flask.
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_address, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    options = f"endpoint_override={s3_address}&scheme=http&region=us-east-1"
    bucket = Location.of(f"s3://site?{options}&allow_bucket_creation=true")
    bucket.filesystem.create_dir("site")
    yield bucket
    bucket.filesystem.delete_dir_contents("site")  # every server in a process shares its objects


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


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    return drawn_dataset(tmp_path_factory.mktemp("tiny") / "dataset")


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
