import numpy as np
import pytest
import torch
from safetensors.torch import load_file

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


def test_a_run_resumed_past_a_cut_checkpoint_equals_an_unbroken_one(tmp_path, tiny_dataset):
    recipe, steps = ScreenRecipe(**TINY, steps=6, checkpoint_every=2), []

    def interrupt(report):
        if report.step == 5:
            raise KeyboardInterrupt

    def session(name, on_report=None):
        return Session(Location.of(tmp_path / name), tiny_dataset, on_report=on_report)

    train_screen(recipe, session("whole"))
    with pytest.raises(KeyboardInterrupt):
        train_screen(recipe, session("broken", interrupt))
    (tmp_path / "broken/checkpoints/00000004/rank0/state.pt").write_bytes(b"cut")
    train_screen(recipe, session("broken", lambda report: steps.append(report.step)))
    assert steps[0] == 3
    whole, broken = (
        load_file(tmp_path / n / "model/model.safetensors") for n in ("whole", "broken")
    )
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_the_run_with_no_model(tmp_path, tiny_dataset):
    with pytest.raises(PvdxError, match=r"loss became nan.*learning rate"):
        train_screen(ScreenRecipe(**TINY, lr=1e30), Session(Location.of(tmp_path), tiny_dataset))
    assert not (tmp_path / "model").exists()
