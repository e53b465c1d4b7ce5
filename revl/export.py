"""The end of a training job: merged weights, calibrated on validation data."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pvdx.data.dataset import Dataset, Sample
from pvdx.model_card import CARD, ModelCard
from pvdx.models.calibration import calibrate
from pvdx.runs.session import Session
from pvdx.storage import Location
from revl.engines.choice import open_engine
from revl.grounding import SCREEN
from revl.model.policy import Policy
from revl.model.weights import merged_state, save_model
from revl.reasoner import Reasoner
from revl.settings import Settings
from revl.views import VIEWS
from train_core.device import release_memory
from train_core.learner import Learner


class AddedParts(NamedTuple):
    """What a model gets beside its trained weights."""

    screen: Location | None = None
    readout: Tensor | None = None
    """For each class, how its letter's output weights differ from the letters' mean."""


_NOTHING = AddedParts()


def validation_samples(dataset: Dataset, count: int) -> list[Sample]:
    """A fixed random draw, of which a smaller `count` gives the first part."""
    samples = dataset.samples("val")
    return [samples[i] for i in np.random.default_rng(0).permutation(len(samples))[:count]]


def export(
    policy: Policy,
    learner: Learner,
    session: Session,
    card: ModelCard,
    val_images: int,
    vote_images: int = 0,
    added: AddedParts = _NOTHING,
) -> None:
    """Every rank calls this. With `vote_images`, that many choose between one view and six.

    It ends the use of `policy` and `learner`, whose memory the exported model then takes.
    """
    state = merged_state(policy, keep=session.rank == 0)
    if session.rank == 0:
        if added.readout is not None:
            weight, looks = state["lm_head.weight"], list(policy.codec.looks)
            weight[looks] = (weight[looks].float().mean(0) + added.readout).to(weight.dtype)
        with session.exporting() as folder:  # the weights are stored before anything can fail
            save_model(policy, state, folder)
            if added.screen:
                with added.screen.reading() as files:
                    shutil.copytree(files, folder / SCREEN)
    del state
    learner.close()
    policy.release()
    release_memory()
    if session.rank == 0:
        _calibrate(session, card, val_images, vote_images)


def _calibrate(session: Session, card: ModelCard, val_images: int, vote_images: int) -> None:
    """The weights are read back, so that the scores are those of the files that will serve."""
    model, samples = session.out / "model", validation_samples(session.dataset, val_images)
    with (
        model.reading() as weights,
        closing(open_engine(weights, card, session.device, "transformers")) as engine,
    ):
        logits = Reasoner(engine).view_logits([sample.picture() for sample in samples], 1)[:, 0]
        if voters := samples[:vote_images]:
            card = _choose_views(card, Reasoner(engine, views=VIEWS), voters, logits)
    with TemporaryDirectory() as scratch:
        calibrate(card, Path(scratch), samples, logits).write(Path(scratch))
        for file in sorted(Path(scratch).iterdir(), key=lambda file: file.name == CARD):
            (model / file.name).write_bytes(file.read_bytes())  # the card, last, completes it


def _choose_views(
    card: ModelCard, voting: Reasoner, samples: Sequence[Sample], logits: np.ndarray
) -> ModelCard:
    """Six views cost four times as much as one, so they must be right more often."""
    labels = np.array([sample.label for sample in samples])
    votes = [
        prediction.label for prediction in voting.decide([sample.picture() for sample in samples])
    ]
    one = float(np.mean(np.array(card.taxonomy.names)[logits[: len(labels)].argmax(1)] == labels))
    six = float(np.mean(labels == votes))
    settings = Settings.of(card).model_copy(update={"views": VIEWS if six > one else 1})
    scores = {"val_one_view": one, "val_six_views": six, "val_vote_images": len(samples)}
    return card.updated(settings=settings.model_dump(mode="json"), scores=card.scores | scores)
