"""The screen's training batches. Each depends on its step alone, so a resumed run repeats them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from pvdx.data.augment import Augmentation
from pvdx.data.balance import Balance, epoch_order
from pvdx.data.dataset import Sample
from pvdx.domain import Method, Picture, Pixels
from pvdx.images.preprocess import resize
from pvdx.simulate.cracks import with_crack
from pvdx.taxonomy import Taxonomy
from revl.screen.model import ScreenSettings

_NOISE_CHANCE, _LOUDEST_NOISE = 0.25, 0.12
_LONGEST_SHIFT = 0.04
_SHOWS_A_HAIRLINE_PX = 128


class Example(NamedTuple):
    """Or a batch of them, as tensors."""

    planes: NDArray[np.float32]
    label: int
    cracks: NDArray[np.float32]
    """1 on a drawn crack, 0 elsewhere on a clean cell, and NaN where that is not known."""


def shifted(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    height, width = pixels.shape[:2]
    across, down = (rng.uniform(-1, 1, 2) * _LONGEST_SHIFT * np.array([width, height])).round()
    shift = np.array([[1, 0, across], [0, 1, down]])
    return cv2.warpAffine(pixels, shift, (width, height), borderMode=cv2.BORDER_REPLICATE)


def noisy(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    noise = rng.standard_normal(pixels.shape, np.float32) * 255 * rng.uniform(0, _LOUDEST_NOISE)
    return (pixels + noise).round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Batches(torch.utils.data.Dataset[Example]):
    samples: Sequence[Sample]
    taxonomy: Taxonomy
    settings: ScreenSettings
    balance: Balance
    method: Method
    seed: int
    epochs: int
    batch_size: int
    drawn_cracks: float
    rank: int = 0
    world_size: int = 1

    @cached_property
    def order(self) -> NDArray[np.int64]:
        epochs = [epoch_order(self.samples, self.balance, self.seed, n) for n in range(self.epochs)]
        return np.concatenate(epochs)

    def __len__(self) -> int:
        return -(-len(self.order) // self.batch_size)

    def __getitem__(self, step: int) -> Example:
        first = step * self.batch_size
        places = range(first + self.rank, first + self.batch_size, self.world_size)
        batch: Example = torch.utils.data.default_collate(list(map(self._example, places)))
        return batch

    def _example(self, place: int) -> Example:
        sample = self.samples[self.order[place % len(self.order)]]
        rng, taxonomy = np.random.default_rng([self.seed, place]), self.taxonomy
        picture, label, settings = sample.picture(), sample.label, self.settings
        size = settings.height, settings.width
        pixels = resize(picture.pixels, *np.minimum(picture.pixels.shape[:2], size))
        change = Augmentation.draw(rng, taxonomy[label].flips, self.method)
        cracks = np.full(size, np.nan, np.float32)
        if self.method == "paper":
            pixels = change.image(pixels)
        else:
            # Cells and modules arrive rectified, and turning them would hide their edges.
            pixels = shifted(replace(change, angle=0).image(pixels), rng)
            cracked = self.drawn_cracks and (taxonomy.find("crack") or taxonomy.find("defective"))
            is_blank = (label, picture.modality) == (taxonomy.clean, "el")
            if cracked and is_blank and max(pixels.shape[:2]) >= _SHOWS_A_HAIRLINE_PX:
                cracks[:] = 0
                if rng.random() < self.drawn_cracks:
                    (pixels, mask), label = with_crack(pixels, rng), cracked.name
                    cracks[:] = resize(mask.astype(np.uint8), *size)
            if rng.random() < _NOISE_CHANCE:
                pixels = noisy(pixels, rng)
        planes = settings.input(Picture(pixels, picture.modality))
        return Example(planes, taxonomy.names.index(label), cracks)
