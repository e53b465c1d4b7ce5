import pytest

from pvdx import simulate
from pvdx.data.writer import write_dataset
from pvdx.runs.session import Session
from pvdx.storage import Location


@pytest.fixture(scope="package")
def triplets():
    return list(simulate.samples(33, seed=0, size=64))


@pytest.fixture
def session_of(tmp_path_factory):
    """A new run on these samples."""

    def make(samples):
        folder = tmp_path_factory.mktemp("seg")
        about = {"taxonomy": simulate.taxonomy(), "unit": "cell", "provenance": "simulated"}
        return Session(
            Location.of(folder / "run"), write_dataset(folder / "data", samples, **about)
        )

    return make


@pytest.fixture
def session(session_of, triplets):
    return session_of(triplets)
