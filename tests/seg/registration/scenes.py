"""Rows of identical panels on uneven ground, as two different cameras see them."""

import cv2
import numpy as np

from pvdx.field.cells.grid import UNIT_SQUARE

SIZE = 480, 384


def farm(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Visible and thermal. The panels are the same for every seed, and swap dark for bright."""
    rng = np.random.default_rng(seed)

    def patches(across: int) -> np.ndarray:
        return cv2.resize(rng.normal(size=(across, across)), SIZE, interpolation=cv2.INTER_CUBIC)

    y, x = np.indices(SIZE[::-1])
    ground = patches(70) + patches(30)
    panel, frame = y % 128 < 48, (x % 40 < 2) | (y % 128 % 24 < 2)
    visible = np.where(panel, 50 + 150 * frame, 130 + 20 * ground + 10 * patches(90))
    thermal = np.where(panel, 200 - 60 * frame, 90 + 15 * ground * np.tanh(4 * patches(6)))
    thermal = cv2.GaussianBlur(thermal + 5 * patches(90), (0, 0), 1.2)
    return visible.clip(5, 255).astype(np.uint8), thermal.clip(5, 255).astype(np.uint8)


def displacement(seed: int, pixels: float = 30) -> np.ndarray:
    corners = UNIT_SQUARE * SIZE
    moved = corners + np.random.default_rng(seed).uniform(-pixels, pixels, (4, 2))
    return cv2.findHomography(corners, moved)[0]
