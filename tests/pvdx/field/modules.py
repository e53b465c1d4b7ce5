"""Drawn modules whose cells' places are known."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import cv2
import numpy as np

from pvdx.field.cells.grid import UNIT_SQUARE, project


@dataclass(frozen=True)
class Module:
    pixels: np.ndarray
    corners: np.ndarray
    """Rows x columns x 4 x 2."""

    def seen(self, *, tilt=0.0, pan=0.0, roll=0.0, margin=0.1) -> "Module":
        """Through a camera that is turned by these angles, in degrees."""
        height, width = self.pixels.shape
        frame = UNIT_SQUARE * (width, height)
        turn = np.eye(3)
        for axis in np.diag(np.radians([tilt, pan, roll])):
            turn = cv2.Rodrigues(axis)[0] @ turn
        space = np.c_[frame - frame.mean(0), np.zeros(4)] @ turn.T
        flat = space[:, :2] / (1 + space[:, 2:] / (1.5 * max(width, height)))
        flat -= flat.min(0) - margin * np.ptp(flat, axis=0)
        size = (flat.max(0) + flat.min(0)).astype(int).tolist()
        matrix = cv2.getPerspectiveTransform(frame.astype("f4"), flat.astype("f4"))
        pixels = cv2.warpPerspective(self.pixels, matrix, size, borderValue=int(self.pixels.min()))
        corners = project(matrix, self.corners - 0.5) + 0.5
        for _ in range(round(roll / 90) % 4):
            corners = np.roll(np.rot90(corners, -1), 1, axis=2)
        return Module(pixels, corners)

    def exposed(self, gain=1.0, noise=2.0, blur=0.7, seed=0) -> "Module":
        glow = cv2.GaussianBlur(self.pixels.astype("f4"), (0, 0), blur) * gain
        glow += np.random.default_rng(seed).standard_normal(glow.shape, "f4") * noise
        return Module(glow.clip(0, 255).astype(np.uint8), self.corners)


def module(
    rows: int,
    columns: int,
    *,
    cell=(60, 60),
    gap=2,
    middle=0,
    busbars: Collection[float] = (1 / 6, 1 / 2, 5 / 6),
    busbar_glow=0.45,
    chamfer=0,
    spread=0.1,
    dead: Collection[tuple[int, int]] = (),
    texture: Callable[[], np.ndarray] | None = None,
    seed=0,
) -> Module:
    """Busbars are horizontal; `middle` widens the gap between the left and right halves."""
    rng, (width, height) = np.random.default_rng(seed), cell
    size = rows * (height + gap) - gap, columns * (width + gap) - gap + middle
    pixels, corners = np.full(size, 8, np.uint8), np.zeros((rows, columns, 4, 2))
    y, x = np.indices((height, width))
    cut_off = np.minimum(x, width - 1 - x) + np.minimum(y, height - 1 - y) < chamfer
    for row, column in np.ndindex(rows, columns):
        grain = cv2.resize(rng.normal(1, 0.04, (7, 7)), cell, interpolation=cv2.INTER_CUBIC)
        glow = cv2.resize(texture(), cell, interpolation=cv2.INTER_AREA) if texture else 170 * grain
        glow = glow * rng.uniform(1 - spread, 1 + spread)
        for share in busbars:
            top = round(share * height) - 1
            glow[top : top + max(1, height // 40)] *= busbar_glow
        glow[cut_off | ((row, column) in dead)] = 8
        left, top = column * (width + gap) + middle * (2 * column >= columns), row * (height + gap)
        pixels[top : top + height, left : left + width] = glow.clip(8, 255)
        corners[row, column] = UNIT_SQUARE * cell + (left, top)
    return Module(pixels, corners)
