"""The clean cell that defects are drawn on: a real EL image, or a procedural one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.images.preprocess import grey, resize

Field = NDArray[np.floating]
"""One value for each pixel of the cell."""


def blur(field: NDArray[np.generic], sigma: float) -> Field:
    return cv2.GaussianBlur(field.astype(np.float32), (0, 0), sigma)


def clouds(size: int, across: int, rng: Generator, down: int | None = None) -> Field:
    """Smooth noise of about unit spread, with `across` by `down` features."""
    coarse = rng.standard_normal((down or across, across), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def grid(size: int) -> tuple[Field, Field]:
    """Each pixel's x and y, from 0 to 1; the two broadcast against each other."""
    steps = (np.arange(size, dtype=np.float32) + 0.5) / size
    return steps[None, :], steps[:, None]


@dataclass(frozen=True)
class Cell:
    """A square cell whose busbars run from left to right."""

    glow: Field
    """Luminescence, from 0 to 1."""

    @classmethod
    def photographed(cls, pixels: Pixels, size: int, rng: Generator) -> Self:
        """A real cell, mirrored and exposed anew each time that it is used."""
        glow = resize(grey(pixels), size, size) / np.float32(255)
        if _dips(glow.T).max() > _dips(glow).max():
            glow = glow.T
        glow = glow[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        return cls(np.ascontiguousarray(glow * rng.uniform(0.75, 1.05)).clip(0, 1))

    @classmethod
    def procedural(cls, size: int, rng: Generator) -> Self:
        x, y = grid(size)
        count, multicrystalline = int(rng.integers(2, 5)), rng.random() < 0.5
        to_busbar = np.abs((y * count) % 1 - 0.5) / count
        glow = rng.uniform(0.45, 0.85) * (1 + 0.025 * clouds(size, 4, rng))
        glow *= 1 - rng.uniform(0, 0.3) * count * to_busbar
        glow *= 1 - rng.uniform(0.1, 0.5) * ((x - 0.5) ** 2 + (y - 0.5) ** 2)
        if multicrystalline:
            clusters = (clouds(size, 48, rng) + 0.7 * clouds(size, 7, rng) - 1).clip(0, 2)
            glow *= 1 + 0.03 * clouds(size, 64, rng) - rng.uniform(0.08, 0.2) * clusters
        half_width = max(rng.uniform(0.005, 0.012), 0.6 / size)
        glow *= 1 - rng.uniform(0.4, 0.65) * (to_busbar < half_width)
        off_x, off_y = np.abs(x - 0.5), np.abs(y - 0.5)
        chamfer = 1 if multicrystalline else rng.uniform(0.87, 0.92)
        wafer = (np.maximum(off_x, off_y) < rng.uniform(0.475, 0.49)) & (off_x + off_y < chamfer)
        noise = rng.normal(0, 0.008, glow.shape).astype(np.float32)
        return cls((blur(glow * (0.3 + 0.7 * wafer), size / 300) + noise).clip(0, 1))

    @property
    def size(self) -> int:
        return len(self.glow)

    @cached_property
    def busbars(self) -> NDArray[np.float64]:
        """Their heights, from 0 to 1. A cell that shows none is treated as having one."""
        dips = _dips(self.glow)
        nearby = cv2.dilate(dips[:, None], np.ones((self.size // 12 | 1, 1), np.uint8))[:, 0]
        rows = np.flatnonzero((dips == nearby) & (dips > max(0.45 * dips.max(), 0.02)))
        ties = np.split(rows + 0.5, np.flatnonzero(np.diff(rows) > self.size // 24) + 1)
        return np.array([tie.mean() / self.size for tie in ties] if len(rows) else [0.5])

    @cached_property
    def wafer(self) -> NDArray[np.bool_]:
        """The silicon, without the gap around it and its cut corners."""
        lit = blur(self.glow, self.size / 200) >= 0.62 * np.median(self.glow)
        hull = cv2.convexHull(cv2.findNonZero(lit.astype(np.uint8)))
        return cv2.fillConvexPoly(np.zeros(lit.shape, np.uint8), hull, 1).astype(bool)

    @cached_property
    def is_monocrystalline(self) -> bool:
        """Whether it lacks the grain of cast silicon."""
        middle = self.glow[self.size // 8 : -self.size // 8, self.size // 8 : -self.size // 8]
        grain = np.abs(np.diff(blur(middle, self.size / 150), axis=1)).mean() * self.size
        return bool(grain < 0.75 * middle.mean())


def _dips(glow: Field) -> Field:
    """How much darker each row is than the rows around it; zero near the edges."""
    rows = np.median(glow, axis=1)[:, None]
    kernel = np.ones((len(rows) // 12 | 1, 1), np.uint8)
    dips = cv2.morphologyEx(rows, cv2.MORPH_BLACKHAT, kernel)[:, 0]
    margin = len(rows) // 14
    dips[:margin] = dips[-margin:] = 0
    return dips
