import pytest

from pvdx.runs.session import Session
from pvdx.storage import Location
from tests.revl.tiny import tiny_card, tiny_qwen


@pytest.fixture(scope="module")
def untrained(tmp_path_factory, tiny_dataset):
    """A random model that takes no first look, so only rewards can teach it."""
    folder = tiny_qwen(tmp_path_factory.mktemp("untrained"))
    tiny_card(tiny_dataset.info.taxonomy, method="paper").write(folder)
    return folder


@pytest.fixture
def start(tmp_path, tiny_dataset):
    """Makes a session from a model folder, and the metrics that it goes on to report, by step."""

    def start(model, name="run"):
        history = {}

        def record(report):
            history.setdefault(report.step, {}).update(report.metrics)

        out = Location.of(tmp_path / name)
        return Session(out, tiny_dataset, start_from=Location.of(model), on_report=record), history

    return start
