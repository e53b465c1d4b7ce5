import numpy as np
import pytest

from pvdx.errors import PvdxError
from pvdx.runs.session import Session
from pvdx.storage import Location
from revl.screen import Screen
from revl.screen.training import ScreenRecipe, train_screen

TINY = {"size": 48, "epochs": 8, "batch_size": 16, "frozen": ("conv1", "bn1", "layer1", "layer2")}


def test_learns_and_gives_the_same_opinion_alone_and_in_a_batch(screen_model, tiny_dataset):
    screen, samples = Screen.load(screen_model), tiny_dataset.samples("test")
    pictures = [sample.picture() for sample in samples]
    opinions = screen.decide(pictures)
    assert np.mean([o.label == s.label for o, s in zip(opinions, samples, strict=True)]) > 0.9
    alone = screen.decide(pictures[3:4])[0]
    assert alone.probabilities == pytest.approx(opinions[3].probabilities, abs=1e-4)
    assert sum(alone.probabilities.values()) == pytest.approx(1)
    assert screen.card.scores["val_images"] == 24


def test_a_loss_that_is_not_finite_stops_the_run_with_no_model(tmp_path, tiny_dataset):
    with pytest.raises(PvdxError, match=r"loss became nan.*learning rate"):
        train_screen(ScreenRecipe(**TINY, lr=1e30), Session(Location.of(tmp_path), tiny_dataset))
    assert not (tmp_path / "model").exists()
