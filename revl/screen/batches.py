"""The screen's training batches. Each depends on its step alone, so a resumed run repeats them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from pvdx.data.augment import Augmentation
from pvdx.data.balance import Balance, epoch_order
from pvdx.data.dataset import Sample
from pvdx.domain import Method, Picture, Pixels
from pvdx.images.preprocess import resize
from pvdx.taxonomy import Taxonomy
from revl.screen.model import ScreenSettings

_NOISE_CHANCE, _LOUDEST_NOISE = 0.25, 0.12
_LONGEST_SHIFT = 0.04


def jitter(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """What differs between two shots of one object: the framing, and the sensor's noise."""
    height, width = pixels.shape[:2]
    across, down = (rng.uniform(-1, 1, 2) * _LONGEST_SHIFT * np.array([width, height])).round()
    shift = np.array([[1, 0, across], [0, 1, down]])
    pixels = cv2.warpAffine(pixels, shift, (width, height), borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < _NOISE_CHANCE:
        noise = rng.standard_normal(pixels.shape, np.float32) * 255 * rng.uniform(0, _LOUDEST_NOISE)
        pixels = (pixels + noise).round().clip(0, 255).astype(np.uint8)
    return pixels


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[tuple[torch.Tensor, torch.Tensor]]):
    samples: Sequence[Sample]
    taxonomy: Taxonomy
    settings: ScreenSettings
    balance: Balance
    method: Method
    seed: int
    epochs: int
    batch_size: int
    rank: int = 0
    world_size: int = 1

    @cached_property
    def order(self) -> NDArray[np.int64]:
        epochs = [epoch_order(self.samples, self.balance, self.seed, n) for n in range(self.epochs)]
        return np.concatenate(epochs)

    def __len__(self) -> int:
        return -(-len(self.order) // self.batch_size)

    def __getitem__(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        first = step * self.batch_size
        inputs, labels = [], []
        for place in range(first + self.rank, first + self.batch_size, self.world_size):
            sample = self.samples[self.order[place % len(self.order)]]
            inputs.append(self._input(sample, np.random.default_rng([self.seed, place])))
            labels.append(self.taxonomy.names.index(sample.label))
        return torch.from_numpy(np.stack(inputs)), torch.tensor(labels)

    def _input(self, sample: Sample, rng: np.random.Generator) -> NDArray[np.float32]:
        picture, settings = sample.picture(), self.settings
        height, width = picture.pixels.shape[:2]
        pixels = resize(picture.pixels, min(height, settings.height), min(width, settings.width))
        change = Augmentation.draw(rng, self.taxonomy[sample.label].flips, self.method)
        if self.method == "default":
            # Cells and modules arrive rectified, and turning them would hide their edges.
            pixels = jitter(replace(change, angle=0).image(pixels), rng)
        else:
            pixels = change.image(pixels)
        return settings.input(Picture(pixels, picture.modality))
