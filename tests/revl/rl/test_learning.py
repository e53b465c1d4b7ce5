"""A random model learns, from rewards alone, to open its answer in the way that its case asks."""

from dataclasses import replace
from itertools import cycle, islice

import pytest

from pvdx.model_card import ModelCard
from revl.prompts import Codec
from revl.rl.loop import Loop
from revl.rl.recipe import PpoRecipe, RlooRecipe
from revl.rl.rollouts import Rollouts
from revl.rl.tasks import Case, ImageTask
from revl.rl.workers import local_roles

QUICK = {"max_tokens": 2, "precision": "float32", "epochs": 100, "checkpoint_every": 100}


def opening(answer):
    """About half of the vocabulary starts with a space. Clean cases want that half."""
    return float(answer.text.startswith(" ") == (answer.label == "clean"))


class Symptoms(list):
    def __init__(self, codec):
        texts = {"clean": "an even glow", "crack": "a jagged dark trace"}
        cases = [Case(codec.text_prompt(text), label, text) for label, text in texts.items()]
        super().__init__(islice(cycle(cases), 1000))
        self.taxonomy, self.validation = codec.card.taxonomy, self[:100]


def train(make_task, recipe, folder, session):
    card = ModelCard.read(folder)
    task = make_task(Codec(folder, card))
    with local_roles(folder, card, recipe, session) as roles:
        rollouts = Rollouts(roles, task, opening, recipe)
        return Loop(rollouts, session).train(), rollouts


def test_rloo_learns_from_the_text(untrained, start):
    recipe = RlooRecipe(**QUICK, prompts=4, batch_size=24, lr=2e-3, steps=60)
    scores, _ = train(Symptoms, recipe, untrained, start(untrained)[0])
    print(scores)
    assert scores["val_reward_before"] == pytest.approx(0.5, abs=0.15)
    assert scores["val_reward"] > 0.9


def test_ppo_learns_from_the_image(untrained, start, tiny_dataset):
    recipe = PpoRecipe(
        **QUICK, prompts=24, batch_size=24, lr=2e-3, critic_lr=2e-3, steps=60, vision="connector"
    )
    session, history = start(untrained)
    scores, rollouts = train(
        lambda c: ImageTask(tiny_dataset, c, recipe), recipe, untrained, session
    )
    print(scores, [round(h.get("reward", 0), 2) for h in history.values()])
    assert scores["val_reward_before"] == pytest.approx(0.5, abs=0.2)
    assert scores["val_reward"] > 0.9

    cases = rollouts.task.validation
    assert len({case.prompt.ids for case in cases}) == 1
    rollouts.task.validation = [replace(case, prompt=cases[0].prompt) for case in cases]
    assert rollouts.for_validation().metrics["reward"] == pytest.approx(0.5, abs=0.1)
