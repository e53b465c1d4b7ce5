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
from pvdx.data.balance import epoch_order
from pvdx.data.dataset import Sample
from pvdx.domain import Picture, Pixels
from pvdx.images.preprocess import resize
from pvdx.simulate.cracks import with_crack
from pvdx.simulate.not_pv import not_pv
from pvdx.taxonomy import Taxonomy
from revl.screen.cameras import more_busbars, other_camera
from revl.screen.loss import NO_CLASS
from revl.screen.recipe import ScreenRecipe
from revl.screen.settings import ScreenSettings

_LONGEST_SHIFT, _WIDEST_ZOOM = 0.04, 0.05
_SHOWS_A_HAIRLINE_PX = 128
_BUSBARS_CHANCE = 0.15
_MAP_STRIDE = 4
_ONE_WITHOUT_PV_IN = 16


class ScreenExample(NamedTuple):
    """Or a batch of them, as tensors."""

    planes: NDArray[np.float32]
    label: int
    """`NO_CLASS` for a drawn picture without PV."""
    present: NDArray[np.float32]
    """1 for each class that the image shows."""
    places: NDArray[np.float32]
    """For each class, a small map of where it lies. NaN where only its presence is known."""


@dataclass(frozen=True)
class ScreenBatches(torch.utils.data.Dataset[ScreenExample]):
    samples: Sequence[Sample]
    taxonomy: Taxonomy
    settings: ScreenSettings
    recipe: ScreenRecipe
    rank: int = 0
    world_size: int = 1
    without_pv: bool = False
    """Add drawn pictures without PV, so that fine-tuning keeps their features apart."""

    shortest_epoch: int = 0
    """In images. A smaller training set is repeated to fill it."""

    @cached_property
    def _order(self) -> NDArray[np.int64]:
        """Epochs x positions."""
        recipe = self.recipe
        orders = (
            epoch_order(self.samples, recipe.balance, recipe.seed, n) for n in range(recipe.epochs)
        )
        return np.array([np.resize(each, max(len(each), self.shortest_epoch)) for each in orders])

    def __len__(self) -> int:
        return -(-self._order.size // self.recipe.batch_size)

    def positions(self, step: int) -> range:
        """This worker's, in the run of all epochs."""
        size = self.recipe.batch_size
        return range(step * size + self.rank, (step + 1) * size, self.world_size)

    def index(self, position: int) -> int:
        return int(self._order.flat[position % self._order.size])

    def epoch(self, position: int) -> int:
        return position // self._order.shape[1]

    def __getitem__(self, step: int) -> ScreenExample:
        positions, seed = self.positions(step), self.recipe.seed
        examples = [
            self._example(self.index(n), np.random.default_rng([seed, n])) for n in positions
        ]
        if self.without_pv:
            examples += (self._not_pv(n) for n in positions if n % _ONE_WITHOUT_PV_IN == 0)
        batch: ScreenExample = torch.utils.data.default_collate(examples)
        return batch

    def version(self, index: int, number: int) -> ScreenExample:
        """Version 0 is the image as it is, and each other is altered in a way of its own."""
        rng = np.random.default_rng([self.recipe.seed, index, number])
        return self._example(index, rng if number else None)

    def _example(self, index: int, rng: np.random.Generator | None) -> ScreenExample:
        sample, names = self.samples[index], self.taxonomy.names
        original, size = sample.picture(), (self.settings.height, self.settings.width)
        pose, posed = self.settings.pose(original)
        pixels = resize(posed.pixels, *size)
        masks = {
            label: resize(pose.apply(mask), *size)
            for label, mask in _annotated(sample, original).items()
        }
        labels, flips = sample.labels, self.taxonomy[sample.label].flips
        change = Augmentation.draw(rng, flips, self.recipe.method) if rng else Augmentation()
        if self.recipe.method == "paper":
            pixels, masks = change.image(pixels), {k: change.moved(m) for k, m in masks.items()}
        elif rng:
            if drawn := self._drawn_class(sample, original, rng):
                (pixels, mask), labels = with_crack(pixels, rng), (drawn,)
                masks = {drawn: mask.astype(np.uint8) * 255}
            if posed.modality == "el" and self.recipe.drawn_cracks:
                pixels = more_busbars(pixels, rng) if rng.random() < _BUSBARS_CHANCE else pixels
            # Cells and modules arrive rectified, and turning them would hide their edges.
            flip, matrix = replace(change, angle=0), _shift_and_zoom(size, rng)
            pixels = other_camera(_warped(flip.moved(pixels), matrix), posed.modality, rng)
            masks = {label: _warped(flip.moved(mask), matrix) for label, mask in masks.items()}

        places = self._nowhere()
        small = places.shape[1:]
        for label in set(labels) - {self.taxonomy.clean}:
            known = label in masks
            places[names.index(label)] = resize(masks[label], *small) / 255 if known else np.nan
        planes = self.settings.input(Picture(pixels, posed.modality))
        present = np.isin(names, labels).astype(np.float32)
        return ScreenExample(planes, names.index(labels[0]), present, places)

    def _not_pv(self, position: int) -> ScreenExample:
        like = self.samples[self.index(position)].picture()
        rng = np.random.default_rng([self.recipe.seed, position, 1])
        _, drawn = self.settings.pose(not_pv(like.pixels.shape[:2], like.modality, rng))
        absent = np.zeros(len(self.taxonomy.names), np.float32)
        return ScreenExample(self.settings.input(drawn), NO_CLASS, absent, self._nowhere())

    def _nowhere(self) -> NDArray[np.float32]:
        small = self.settings.height // _MAP_STRIDE, self.settings.width // _MAP_STRIDE
        return np.zeros((len(self.taxonomy.names), *small), np.float32)

    def _drawn_class(
        self, sample: Sample, picture: Picture, rng: np.random.Generator
    ) -> str | None:
        """The class of the crack to draw on this sample, if one is to be drawn."""
        cracked = self.taxonomy.find("crack") or self.taxonomy.find("defective")
        is_sound_cell = (sample.label, picture.modality) == (self.taxonomy.clean, "el")
        sides = picture.pixels.shape[:2], (self.settings.height, self.settings.width)
        if cracked and is_sound_cell and min(map(max, sides)) >= _SHOWS_A_HAIRLINE_PX:
            return cracked.name if rng.random() < self.recipe.drawn_cracks else None
        return None


def _annotated(sample: Sample, picture: Picture) -> dict[str, Pixels]:
    """For each annotated class, 255 on its masks, or in its boxes where it has no masks."""
    size, masks = picture.pixels.shape[:2], dict[str, Pixels]()
    for note in sample.annotations:
        if picture.modality in note.visible_in:
            mask = masks.setdefault(note.label, np.zeros(size, np.uint8))
            if note.rle and note.rle.size == size:
                mask[note.rle.decode()] = 255
            else:
                left, top, right, bottom = (max(0, round(edge)) for edge in note.box)
                mask[top:bottom, left:right] = 255
    return masks


def _shift_and_zoom(size: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float64]:
    sides = np.array(size[::-1])
    zoom = np.exp(rng.uniform(-_WIDEST_ZOOM, _WIDEST_ZOOM, 2))
    shift = sides * (rng.uniform(-_LONGEST_SHIFT, _LONGEST_SHIFT, 2) + (1 - zoom) / 2)
    return np.c_[np.diag(zoom), shift]


def _warped(pixels: Pixels, matrix: NDArray[np.float64]) -> Pixels:
    return cv2.warpAffine(pixels, matrix, pixels.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
