from contextlib import contextmanager
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from pvdx.errors import PvdxError
from pvdx.model_card import ModelCard
from pvdx.taxonomy import Taxonomy
from revl.model.policy import Policy
from revl.rl.loop import fit
from revl.rl.recipe import PpoRecipe, RlooRecipe
from revl.rl.workers import local_roles
from tests.revl.tiny import tiny_card

QUICK = {
    "reward": f"{__name__}:letters",
    "precision": "float32",
    "max_tokens": 6,
    "prompts": 4,
    "batch_size": 24,
    "lr": 3e-3,
    "steps": 4,
    "checkpoint_every": 2,
    "val_prompts": 2,
    "val_images": 2,
}


def letters(answer):
    return len(answer.text) / 10


def nothing(answer):
    return 0


@pytest.mark.parametrize(
    "recipe",
    [RlooRecipe(**QUICK, lora_rank=4, scenarios=40), PpoRecipe(**QUICK, critic_lr=1e-2)],
    ids=["rloo", "ppo"],
)
def test_an_interrupted_run_ends_as_an_unbroken_one_does(recipe, untrained, start):
    unbroken, expected = start(untrained, "unbroken")
    fit(recipe, unbroken)
    # Answers are sampled ahead, except across a checkpoint.
    assert [expected[step]["staleness"] for step in (1, 2, 3, 4)] == [0, 1, 0, 1]

    def interrupt(report):
        if report.step == 3:
            raise KeyboardInterrupt

    broken, history = start(untrained, "broken")
    with pytest.raises(KeyboardInterrupt):
        fit(recipe, replace(broken, on_report=interrupt))
    fit(recipe, broken)
    assert list(history) == [3, 4]
    resumed, whole = (session.out / "model" for session in (broken, unbroken))
    assert ModelCard.read(resumed).scores == pytest.approx(ModelCard.read(whole).scores)
    weights = (load_file((model / "model.safetensors").key) for model in (resumed, whole))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_engine_actor_and_reference_agree_on_whole_answers(reasoning_model, start):
    changes = {"reward": None, "max_tokens": 300, "steps": 2, "overlap": False, "val_prompts": 0}
    recipe = PpoRecipe(**QUICK | changes, temperature=0.7, vision="unfrozen", micro_tokens=700)
    session, history = start(reasoning_model)
    fit(recipe, session)
    assert history[1]["reward/steps"] > 0.3  # so answers reach the percentages that code inserts
    assert abs(history[1]["kl"]) < 1e-4 < abs(history[2]["kl"])
    assert max(history[step]["probability_gap"] for step in (1, 2)) < 1e-4
    assert history[1]["look_loss"] > 0


def test_an_engine_that_misses_the_new_weights_stops_the_job(reasoning_model, start):
    @contextmanager
    def unsynced(*arguments):
        with local_roles(*arguments) as roles:
            yield replace(roles, sync=lambda: None)

    recipe = PpoRecipe(**QUICK | {"lr": 0.03, "overlap": False})
    with pytest.raises(PvdxError, match="engine's token probabilities"):
        fit(recipe, start(reasoning_model)[0], unsynced)


def test_a_frozen_tower_sees_each_image_once(untrained, start, monkeypatch):
    seen, feature_map = [], Policy.feature_map

    def counting(policy, tiles):
        seen.append(len(tiles))
        return feature_map(policy, tiles)

    monkeypatch.setattr(Policy, "feature_map", counting)
    fit(PpoRecipe(**QUICK | {"val_prompts": 0, "val_images": 1}), start(untrained)[0])
    assert sum(seen) == 4 * 4 + 1


def test_the_first_look_learns_from_labels_when_no_answer_has_an_advantage(reasoning_model, start):
    changes = {"reward": f"{__name__}:nothing", "steps": 12, "epochs": 12, "max_tokens": 2}
    session, history = start(reasoning_model)
    fit(RlooRecipe(**QUICK | changes | {"checkpoint_every": 12}, scenarios=4, rehearsal=0), session)
    assert ModelCard.read(session.out / "model").scores["updates"] == 0
    assert history[12]["policy_loss"] == 0
    assert history[12]["look_loss"] < history[1]["look_loss"] / 2


def test_rehearsal_keeps_text_from_spoiling_the_first_look(reasoning_model, start):
    changes = {"reward": f"{__name__}:nothing", "prompts": 2, "max_tokens": 2, "val_images": 24}
    changes |= {"steps": 20, "checkpoint_every": 20, "lr": 0.01}

    def accuracy(rehearsal):
        session, _ = start(reasoning_model, f"run{rehearsal}")
        fit(RlooRecipe(**QUICK | changes, scenarios=50, rehearsal=rehearsal), session)
        return ModelCard.read(session.out / "model").scores["val_accuracy"]

    assert accuracy(rehearsal=8) > 0.85 > accuracy(rehearsal=0)


def test_a_diverged_run_stops_with_its_cause_and_saves_no_spoilt_weights(untrained, start):
    session, _ = start(untrained)
    with pytest.raises(PvdxError, match="too high a learning rate"):
        fit(PpoRecipe(**QUICK | {"lr": 1e30, "checkpoint_every": 1}), session)
    assert not (session.out / "checkpoints/00000001/loop.json").is_file()
    assert not (session.out / "model").is_folder()


def test_a_model_that_cannot_learn_from_the_dataset_is_refused(start, tiny_dataset, tmp_path):
    recipe, (session, _) = PpoRecipe(**QUICK), start(tmp_path)
    with pytest.raises(PvdxError, match="--from"):
        fit(recipe, replace(session, start_from=None))
    for card, cause in [
        (tiny_card(tiny_dataset.info.taxonomy, reasons=False), "labels alone"),
        (tiny_card(Taxonomy.load("elpv")), "clean, defective, but the dataset has .* clean, crack"),
    ]:
        card.write(tmp_path)
        with pytest.raises(PvdxError, match=cause):
            fit(recipe, session)
