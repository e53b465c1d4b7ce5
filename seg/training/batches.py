"""The batch of each step, which depends on nothing but the seed, so that a run can resume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch import Tensor

from pvdx.data.augment import Augmentation
from pvdx.data.balance import epoch_order
from pvdx.data.dataset import Sample
from pvdx.domain import Modality, Pixels
from pvdx.errors import PvdxError
from seg.training.data import Example, TrainingData
from seg.training.recipe import SegRecipe

Batch = tuple[Tensor, list[DetDataSample]]

_BLUR_CHANCE, _BLUR_PX = 0.35, (0.6, 1.4)


@dataclass(frozen=True)
class Defocused(Augmentation):
    """Cameras differ in sharpness, which is much of what a hairline looks like."""

    blur: float = 0

    def image(self, pixels: Pixels) -> Pixels:
        pixels = super().image(pixels)
        return cv2.GaussianBlur(pixels, (0, 0), self.blur) if self.blur else pixels


class Batches(torch.utils.data.Dataset[Batch]):
    """One worker's part of every step's images."""

    def __init__(
        self, data: TrainingData, recipe: SegRecipe, rank: int = 0, world_size: int = 1
    ) -> None:
        if recipe.batch_size % world_size:
            raise PvdxError(f"batch_size must be a multiple of the {world_size} workers.")
        self.data, self.recipe, self.rank, self.world_size = data, recipe, rank, world_size
        self._epoch, self._order = 0, epoch_order(data.train, recipe.balance, recipe.seed, 0)
        self._steps = recipe.length(len(self._order))
        epochs = self._steps * recipe.batch_size / len(self._order)
        # A crop shows only a part of a large image, so each epoch needs another.
        cropped = data.framing.side > data.framing.tile
        self.views = math.ceil(epochs / (1 if cropped else recipe.reuse))
        self.repeats = self.views < epochs

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> Batch:
        size = self.recipe.batch_size
        places = range(step * size + self.rank, (step + 1) * size, self.world_size)
        return collate([self.example(place) for place in places])

    def example(self, place: int) -> Example:
        recipe, (epoch, position) = self.recipe, divmod(place, len(self._order))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = epoch_order(self.data.train, recipe.balance, recipe.seed, epoch)
        index = self._order[position]
        sample = self.data.train[index]
        view_rng = np.random.default_rng([recipe.seed, index, epoch % self.views])
        shown = drop_modalities(
            list(sample.images),
            recipe.modality_dropout,
            np.random.default_rng([recipe.seed, place]),
        )
        return self.data.example(sample, view_rng, self._augmentation(sample, view_rng), shown)

    def _augmentation(self, sample: Sample, rng: np.random.Generator) -> Augmentation:
        labels = {sample.label, *(annotation.label for annotation in sample.annotations)}
        flips = set.intersection(*(set(self.data.taxonomy[label].flips) for label in labels))
        drawn = Augmentation.draw(rng, flips, self.recipe.method)
        if self.recipe.method == "paper":
            return drawn
        # A turn loosens boxes and frays thin masks, and noise drowns a faint crack.
        blur = rng.uniform(*_BLUR_PX) if rng.random() < _BLUR_CHANCE else 0
        return Defocused(**vars(replace(drawn, angle=0, noise_seed=None)), blur=blur)


def drop_modalities(
    modalities: Sequence[Modality], chance: float, rng: np.random.Generator
) -> list[Modality]:
    """All of them; or, at this chance, fewer: half the time the first alone, as most surveys
    have it, and else any smaller set that is not empty."""
    if len(modalities) == 1 or rng.random() >= chance:
        return list(modalities)
    kept = 1 if rng.random() < 0.5 else rng.integers(1, 2 ** len(modalities) - 1)
    return [modality for bit, modality in enumerate(modalities) if kept >> bit & 1]


def collate(examples: Sequence[Example]) -> Batch:
    return torch.stack([image for image, _ in examples]), [truth for _, truth in examples]
