"""The paper's three kinds of corruption, each at severities 1 to 5."""

from collections.abc import Callable

import cv2
import numpy as np

from pvdx.domain import Pixels

SEVERITIES = (1, 2, 3, 4, 5)

_VARIANCES = (0.01, 0.03, 0.06, 0.10, 0.15)


def noise(pixels: Pixels, severity: int, rng: np.random.Generator) -> Pixels:
    """Gaussian, with a variance of 0.01 to 0.15 on a scale of 0 to 1."""
    sigma = 255 * np.sqrt(_VARIANCES[severity - 1])
    return (pixels + rng.normal(0, sigma, pixels.shape)).round().clip(0, 255).astype(np.uint8)


def blur(pixels: Pixels, severity: int, rng: np.random.Generator) -> Pixels:
    """Gaussian, with a sigma of one 300th of the longer side for each level."""
    return cv2.GaussianBlur(pixels, (0, 0), severity * max(pixels.shape[:2]) / 300)


def geometric(pixels: Pixels, severity: int, rng: np.random.Generator) -> Pixels:
    """A flip, a rotation of up to 45 degrees, a shear, and a patch over up to a ninth."""
    height, width = pixels.shape[:2]
    strength = severity / len(SEVERITIES)
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-45, 45) * strength, 1)
    shear = rng.uniform(-0.3, 0.3) * strength
    matrix = turn @ [[1, shear, -shear * height / 2], [0, 1, 0], [0, 0, 1]]
    flipped = cv2.flip(pixels, 1) if rng.random() < 0.5 else pixels
    moved = cv2.warpAffine(flipped, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    tall, wide = int(height * strength / 3), int(width * strength / 3)
    top, left = rng.integers(height - tall), rng.integers(width - wide)
    moved[top : top + tall, left : left + wide] = pixels.mean(axis=(0, 1))
    return moved


CORRUPTIONS: dict[str, Callable[[Pixels, int, np.random.Generator], Pixels]] = {
    "noise": noise,
    "blur": blur,
    "geometric": geometric,
}
