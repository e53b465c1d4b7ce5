"""One standard pose for each picture, so that no result depends on how the camera was held."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Box, Picture, Pixels
from pvdx.images.palette import has_known_palette, intensity
from pvdx.images.preprocess import grey, resize
from pvdx.images.warmth import palette_warmth
from pvdx.taxonomy import Flip

SIDE, MARGIN, BLUR = 96, 8, 7
OBLONG = 1.25
_BOTH_FLIPS: tuple[Flip, ...] = ("horizontal", "vertical")


@dataclass(frozen=True)
class Pose:
    """An optional quarter turn, and then flips. The default changes nothing."""

    turned: bool = False
    flip_horizontal: bool = False
    flip_vertical: bool = False

    @classmethod
    def of(
        cls, pixels: Pixels, flips: Collection[Flip] = _BOTH_FLIPS, turn: bool | None = None
    ) -> Self:
        """The pose that takes all eight turns and mirror images of a picture to the same one.

        An oblong picture stands upright. A square one has its straight lines, which in a cell are
        the busbars, level. The allowed `flips` then bring the brighter half to the top left.
        `turn` decides for a square picture, where the caller knows better.
        """
        height, width = pixels.shape[:2]
        small = resize(grey(pixels), min(height, SIDE), min(width, SIDE))
        if max(height, width) > OBLONG * min(height, width):
            turned = width > height
        else:
            turned = _level_lines(small.T) > _level_lines(small) if turn is None else turn
        small = np.rot90(small) if turned else small
        return cls(
            turned,
            "horizontal" in flips and _leans_to_the_end(small.mean(axis=0)),
            "vertical" in flips and _leans_to_the_end(small.mean(axis=1)),
        )

    def apply[T: np.generic](self, image: NDArray[T]) -> NDArray[T]:
        return np.ascontiguousarray(self._flipped(np.rot90(image) if self.turned else image))

    def undo[T: np.generic](self, image: NDArray[T]) -> NDArray[T]:
        image = self._flipped(image)
        return np.ascontiguousarray(np.rot90(image, -1) if self.turned else image)

    def apply_to_box(self, box: Box) -> Box:
        """Boxes here are in shares of the width and height."""
        left, top, right, bottom = box
        return self._flipped_box((top, 1 - right, bottom, 1 - left) if self.turned else box)

    def undo_box(self, box: Box) -> Box:
        left, top, right, bottom = box = self._flipped_box(box)
        return (1 - bottom, left, 1 - top, right) if self.turned else box

    def _flipped[T: np.generic](self, image: NDArray[T]) -> NDArray[T]:
        return image[:: -1 if self.flip_vertical else 1, :: -1 if self.flip_horizontal else 1]

    def _flipped_box(self, box: Box) -> Box:
        left, top, right, bottom = box
        if self.flip_horizontal:
            left, right = 1 - right, 1 - left
        if self.flip_vertical:
            top, bottom = 1 - bottom, 1 - top
        return left, top, right, bottom


def posed(picture: Picture, flips: Collection[Flip] | None) -> tuple[Pose, Picture]:
    """The picture in its standard pose, without its palette.

    Models of version 0.1 learnt pictures as they came, and give None for `flips`.
    """
    if flips is None:
        return Pose(), picture
    pixels = without_palette(picture)
    pose = Pose.of(pixels, flips)
    return pose, Picture(pose.apply(pixels), picture.modality)


def without_palette(picture: Picture) -> Pixels:
    """Grey, if the colours are a tint or a palette. A photo given as thermal keeps its own."""
    pixels, modality = picture.pixels, picture.modality
    if modality == "rgb" or pixels.ndim == 2:
        return pixels
    if modality == "el" or has_known_palette(pixels):
        return intensity(pixels)
    warmth = palette_warmth(pixels)
    return pixels if warmth is None else warmth.clip(0, 255).astype(np.uint8)


def _level_lines(small: Pixels) -> float:
    """How strongly thin lines run through whole rows, away from the rim."""
    margin = min(small.shape) * MARGIN // SIDE
    inside = small[margin : len(small) - margin, margin : small.shape[1] - margin]
    rows = np.median(inside, axis=1)[:, None]
    return float(np.abs(rows - cv2.blur(rows, (1, BLUR), borderType=cv2.BORDER_REPLICATE)).mean())


def _leans_to_the_end(profile: NDArray[np.float64]) -> bool:
    return bool(profile @ (np.arange(len(profile)) - (len(profile) - 1) / 2) > 0)
