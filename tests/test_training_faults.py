"""Every training loop through the same faults. `python -m benchmarks faults` tries the commands."""

import errno
import resource
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import load_file

from pvdx.model_card import ModelCard
from pvdx.runs.session import Session
from pvdx.storage import Location
from revl.rl import loop as rl
from revl.rl.recipe import PpoRecipe, RlooRecipe
from revl.screen.training import ScreenRecipe, train_screen
from revl.sft import loop as sft
from revl.sft.recipe import SftRecipe
from seg.training.loop import train_segmenter
from tests.revl import tiny
from tests.revl.test_screen import TINY
from tests.seg.tiny import outlined, tiny_recipe

SHORT = {"steps": 5, "checkpoint_every": 2}
RL = SHORT | {
    "reward": "tests.revl.rl.test_loop:letters",
    "precision": "float32",
    "prompts": 2,
    "batch_size": 12,
    "max_tokens": 4,
    "lr": 0.001,
    "val_prompts": 2,
    "val_images": 0,
}


@pytest.fixture(params=["screen", "frozen screen", "sft", "rsft", "rloo", "ppo", "seg"])
def job(request, tiny_dataset, tmp_path):
    """A loop, and a session for it."""
    name, session = request.param, Session(Location.of(tmp_path / "run"), tiny_dataset)
    if name.endswith("screen"):
        share = None if name == "screen" else 0
        return partial(train_screen, ScreenRecipe(**TINY | SHORT, trained_share=share)), session
    if name == "seg":
        dataset = outlined(tiny_dataset, tmp_path / "data")
        return partial(train_segmenter, tiny_recipe(**SHORT)), replace(session, dataset=dataset)
    model = request.getfixturevalue("reasoning_model")
    session = replace(session, start_from=Location.of(model))
    if name in ("sft", "rsft"):
        changes = {"val_images": 0, "lora_rank": 4 if name == "sft" else 0}
        recipe = SftRecipe(model=str(model), **tiny.RECIPE | SHORT | changes)
        return partial(sft.fit, recipe, reasons=name == "rsft"), session
    recipe = RlooRecipe(**RL, scenarios=30, rehearsal=2) if name == "rloo" else PpoRecipe(**RL)
    return partial(rl.fit, recipe), session


@contextmanager
def little_room():
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, usual[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def at_step(step, action):
    return lambda report: report.step == step and action()


def interrupt():
    raise KeyboardInterrupt


def test_a_run_through_ctrl_c_a_cut_checkpoint_and_a_full_disk_equals_an_unbroken_one(
    job, tmp_path
):
    train, session = job
    run, steps = tmp_path / "run", []
    train(replace(session, out=Location.of(tmp_path / "unbroken")))

    with pytest.raises(KeyboardInterrupt):
        train(replace(session, on_report=at_step(5, interrupt)))
    max(run.glob("checkpoints/00000004/*/*"), key=lambda file: file.stat().st_size).write_text("")
    for last_step in (4, 5):  # a checkpoint is due, and then the model
        with little_room() as fill, pytest.raises(OSError, match=str(run)) as full:
            train(replace(session, on_report=at_step(last_step, fill)))
        assert full.value.errno == errno.EFBIG
        assert not (run / "model").exists()
    train(replace(session, on_report=lambda report: steps.append(report.step)))

    assert set(steps) == {5}
    whole, broken = (
        load_file(tmp_path / n / "model/model.safetensors") for n in ("unbroken", "run")
    )
    rounding = 1e-5 if train.func is rl.fit else 0
    torch.testing.assert_close(broken, whole, rtol=0, atol=rounding)
    cards = [ModelCard.read(tmp_path / name / "model") for name in ("unbroken", "run")]
    assert cards[1].scores == pytest.approx(cards[0].scores, abs=1e-3)
