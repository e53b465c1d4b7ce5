"""The augmentations of REVL-PV's first stage, drawn while loading and for training only."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Box, Method, Pixels
from pvdx.taxonomy import Flip

ANGLES = (-30, -15, 15, 30)
BRIGHTNESS = (0.8, 1.2)
CONTRAST = 1.3
NOISE = 0.1
CHANCE = 0.25
"""Of each change but the flips, so that a good share of images look as they will in service."""


@dataclass(frozen=True)
class Augmentation:
    """One draw, which moves an image and all that refers to it alike. The default does nothing.

    It flips and then turns the unit square, so it is the same at every size and shape.
    """

    flip_horizontal: bool = False
    flip_vertical: bool = False
    angle: float = 0
    """Degrees anticlockwise."""
    brightness: float = 1
    contrast: float = 1
    noise_seed: int | None = None
    black_corners: bool = False

    @classmethod
    def draw(
        cls, rng: np.random.Generator, flips: Collection[Flip], method: Method = "default"
    ) -> Self:
        """`flips` are those that the image's class allows."""
        horizontal, vertical, turn, brighten, contrast, noise = rng.random(6).tolist()
        angle, brightness, seed = rng.integers((len(ANGLES), len(BRIGHTNESS), 2**31)).tolist()
        return cls(
            flip_horizontal="horizontal" in flips and horizontal < 0.5,
            flip_vertical="vertical" in flips and vertical < 0.5,
            angle=ANGLES[angle] if turn < CHANCE else 0,
            brightness=BRIGHTNESS[brightness] if brighten < CHANCE else 1,
            contrast=CONTRAST if contrast < CHANCE else 1,
            noise_seed=seed if noise < CHANCE else None,
            black_corners=method == "paper",
        )

    def image(self, pixels: Pixels) -> Pixels:
        if self.brightness != 1 or self.contrast != 1:
            mean = pixels[::4, ::4].mean()
            levels = ((np.arange(256) - mean) * self.contrast + mean) * self.brightness
            pixels = cv2.LUT(pixels, np.rint(levels).clip(0, 255).astype(np.uint8))
        if self.noise_seed is not None:
            reach = round(255 * NOISE / 2)
            rng = np.random.default_rng(self.noise_seed)
            noise = rng.integers(-reach, reach + 1, pixels.shape, np.int16)
            pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
        return self.moved(pixels)

    def moved(self, pixels: Pixels) -> Pixels:
        """The geometry alone, for a map that goes with the image, such as its confidence."""
        border = cv2.BORDER_CONSTANT if self.black_corners else cv2.BORDER_REFLECT_101
        return self._warp(pixels, cv2.INTER_LINEAR, border)

    def mask(self, mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """May come back empty, when a turn takes the defect out of the frame."""
        return self._warp(mask.astype(np.uint8), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0

    def point(self, x: float, y: float) -> tuple[float, float]:
        """In shares of the width and height. One that leaves the frame stops at its edge."""
        moved_x, moved_y, _ = (self._matrix() @ (x, y, 1)).clip(0, 1).tolist()
        return moved_x, moved_y

    def box(self, box: Box, size: tuple[int, int]) -> Box:
        """The box around the moved box, in an image whose `size` is height and width."""
        (height, width), (left, top, right, bottom) = size, box
        corners = [self.point(x / width, y / height) for x in (left, right) for y in (top, bottom)]
        xs, ys = zip(*corners, strict=True)
        return min(xs) * width, min(ys) * height, max(xs) * width, max(ys) * height

    def _matrix(self) -> NDArray[np.float64]:
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        signs = (-1 if self.flip_horizontal else 1, -1 if self.flip_vertical else 1)
        matrix = np.eye(3)
        matrix[:2, :2] = np.array([[cos, sin], [-sin, cos]]) * signs
        matrix[:2, 2] = 0.5 - matrix[:2, :2] @ (0.5, 0.5)
        return matrix

    def _warp(self, pixels: Pixels, interpolation: int, border: int) -> Pixels:
        if not self.angle:
            code = {(True, False): 1, (False, True): 0, (True, True): -1}.get(
                (self.flip_horizontal, self.flip_vertical)
            )
            return pixels if code is None else cv2.flip(pixels, code)
        height, width = pixels.shape[:2]
        # OpenCV counts from the middle of the first pixel.
        to_pixels = np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])
        matrix = (to_pixels @ self._matrix() @ np.linalg.inv(to_pixels))[:2]
        return cv2.warpAffine(pixels, matrix, (width, height), None, interpolation, border)
