"""The one training loop of SFT and RSFT."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from pvdx.images.pose import posed
from pvdx.rationales import compose
from pvdx.runs.session import Session
from revl.export import AddedParts, export, validation_samples
from revl.model.learner import make_learner, micro_batches, micro_tokens
from revl.model.policy import Policy, Row
from revl.sft.alignment import align_connector
from revl.sft.examples import Example, Examples, example
from revl.sft.features import FeatureCache
from revl.sft.readout import fit_readout
from revl.sft.recipe import SftRecipe
from revl.sft.start import starting_point
from train_core.device import upload
from train_core.loop import Metrics, RankState, Validated, run_training
from train_core.ranks import summed
from train_core.schedule import cosine_schedule

_FEWEST_FOR_READOUT = 64


def rsft_loss(log_probs: Tensor, weights: Tensor, total_weight: float) -> Tensor:
    """The paper's L_RSFT for one part of a batch, as its share of the mean over the whole."""
    return -(weights * log_probs).sum() / total_weight


class SftTrainer:
    """One rank's share of the work on each batch."""

    def __init__(self, policy: Policy, recipe: SftRecipe, align_on: Sequence[Example] = ()) -> None:
        self.policy, self.recipe = policy, recipe
        repeats = recipe.augmentations is not None and recipe.vision != "unfrozen"
        self.features = FeatureCache(policy, recipe.cache_gb * 2**30 * repeats)
        if align_on:
            align_connector(policy, self.features.attach(align_on))
        self._micro_tokens = micro_tokens(policy, recipe)
        self.learner = make_learner(policy, recipe, recipe.lr)

    def step(self, batch: Sequence[Example], lr_share: float = 1) -> dict[str, float]:
        metrics = self._score(batch, self.learner.backward)
        return metrics | {"grad_norm": self.learner.step(lr_share), "lr": self.recipe.lr * lr_share}

    @torch.no_grad()
    def validate(self, batch: Sequence[Example]) -> dict[str, float]:
        metrics = self._score(batch, lambda loss: None)
        return {f"val_{name}": value for name, value in metrics.items()}

    def _score(self, batch: Sequence[Example], use: Callable[[Tensor], None]) -> dict[str, float]:
        if self.recipe.vision != "unfrozen":
            batch = self.features.attach(batch)
        total_weight, count = summed([sum(sum(e.weights) for e in batch), len(batch)])
        totals = torch.zeros(3, device=(device := self.policy.device))
        for part in micro_batches(batch, _own_tokens, self._micro_tokens):
            scores = self.learner([Row(e.prompt, e.response) for e in part])
            weights = upload([weight for e in part for weight in e.weights], device, np.float32)
            loss = rsft_loss(scores.log_probs, weights, total_weight)
            use(loss)
            firsts = upload(np.cumsum([0, *(len(e.response) for e in part)])[:-1], device)
            labels = upload([e.label for e in part], device)
            right = (scores.class_logits[firsts].argmax(-1) == labels).sum()
            totals += torch.stack([loss, -scores.log_probs[firsts].sum(), right]).detach()
        mean_loss, look_loss, correct = summed(totals.tolist())
        looks = {"look_accuracy": correct / count, "look_loss": look_loss / count}
        return {"loss": mean_loss} | (looks if self.policy.codec.settings.first_look else {})


def _own_tokens(example: Example) -> int:
    """What comes before the image is computed once for the whole pass."""
    return len(example.prompt.ids) - example.prompt.image.start + len(example.response)


def fit(recipe: SftRecipe, session: Session, reasons: bool = True) -> None:
    """Train from the last checkpoint to the exported model. Every rank runs this."""
    with starting_point(recipe, session, reasons) as start:
        folder, card = start.folder, start.card
        layers = None if session.start_from else recipe.tower_layers
        policy = Policy.for_training(folder, card, recipe, session.device, recipe.seed, layers)
        examples = Examples(session.dataset, policy.codec, recipe, start.screen)
        aligns = recipe.vision != "frozen" and not (session.start_from or start.screen_is_tower)
        trainer = SftTrainer(policy, recipe, examples.first(recipe.align_images * aligns))
        steps, watched = examples.steps, _watched(policy, recipe, session)

        def learn(done: int) -> Iterator[Metrics]:
            for step, batch in enumerate(_batches(examples, done, session), start=done):
                started = time.monotonic()
                metrics = trainer.step(batch, cosine_schedule(step, steps, recipe.warmup))
                yield metrics | {
                    "images_per_second": recipe.batch_size / (time.monotonic() - started)
                }

        def validate() -> Validated | None:
            if not (recipe.watch_images and session.dataset.info.splits.get("val")):
                return None
            metrics = trainer.validate(watched)
            return Validated(-metrics["val_loss"], metrics)

        run_training(session, recipe, steps, learn, validate, RankState(trainer.learner, session))
        voters = recipe.vote_images if recipe.method == "default" else 0
        readout = _readout(trainer, examples) if start.screen_is_tower else None
        parts = AddedParts(start.screen_folder, readout)
        export(policy, trainer.learner, session, card, recipe.val_images, voters, parts)


def _readout(trainer: SftTrainer, examples: Examples) -> Tensor | None:
    policy = trainer.policy
    is_tied = policy.head.weight is policy.network.get_input_embeddings().weight
    is_possible = policy.codec.settings.first_look and policy.packs and not is_tied
    if not is_possible or trainer.recipe.vision == "unfrozen":
        return None
    some = examples.first(max(_FEWEST_FOR_READOUT, trainer.recipe.align_images))
    return fit_readout(policy, trainer.features, some)


def _batches(examples: Examples, start: int, session: Session) -> Iterator[list[Example]]:
    """Each batch is prepared while the one before it trains."""
    with ThreadPoolExecutor(1) as loader:
        share = (session.rank, session.world_size)
        ahead = loader.submit(examples.batch, start, *share)
        for step in range(start, examples.steps):
            batch, ahead = ahead.result(), loader.submit(examples.batch, step + 1, *share)
            yield batch


def _watched(policy: Policy, recipe: SftRecipe, session: Session) -> list[Example]:
    """This rank's validation examples, mixed as the training batches are."""
    codec, samples = policy.codec, validation_samples(session.dataset, recipe.watch_images)
    share = recipe.rationale_share if codec.settings.first_look else 1
    watched = []
    for n in range(session.rank, len(samples), session.world_size):
        sample, whole = samples[n], codec.settings.reasons and n < share * len(samples)
        pose, picture = posed(sample.picture(), codec.settings.pose_flips)
        response = compose(sample, codec.card.taxonomy).posed(pose).upright if whole else None
        watched.append(example(codec, picture, sample.label, response, recipe.look_weight))
    return watched
