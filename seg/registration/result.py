"""How one image lies on another, and how far to trust that."""

from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.field.cells.grid import rescaling

Matrix = NDArray[np.float64]
Shape = tuple[int, int]
"""Height and width."""
Technique = Literal["sift", "sift+ecc", "structure", "corners", "shift"]


@dataclass(frozen=True)
class Match:
    """One technique's proposal, between two working frames."""

    homography: Matrix
    technique: Technique
    error: float | None = None
    """Given only by a technique that has verified the match in its own way."""


def resample(image: NDArray, homography: Matrix, size: tuple[int, int]) -> NDArray:
    """A warp that averages where it shrinks, so that a hairline crack fades and stays whole."""
    height, width = image.shape[:2]
    depth = homography[2] @ (width / 2, height / 2, 1)
    shrink = np.sqrt(abs(np.linalg.det(homography / depth)))
    if shrink < 0.75:
        smaller = max(1, round(width * shrink)), max(1, round(height * shrink))
        image = cv2.resize(image, smaller, interpolation=cv2.INTER_AREA)
        homography = homography @ rescaling(width / smaller[0], height / smaller[1])
    return cv2.warpPerspective(image, homography, size, borderMode=cv2.BORDER_REPLICATE)


@dataclass(frozen=True)
class Registration:
    status: Literal["ok", "failed"]
    homography: Matrix
    """From the moving image's pixels to the fixed one's. If failed, it only matches the frames."""
    error_px: float | None
    """The typical distance left between matched places, in the fixed image's pixels."""
    method: Technique | None
    fixed_shape: Shape
    moving_shape: Shape
    reason: str = ""
    """Why it failed, as a sentence."""
    consistency: NDArray[np.float32] = field(default_factory=lambda: np.ones((1, 1), np.float32))
    """A coarse map over the fixed image: 1 where local matches agree with the homography."""

    def warp(self, moving: NDArray) -> NDArray:
        """The moving image, or its temperatures, in the fixed one's frame; zero outside it."""
        warped = resample(moving, self.homography, self.fixed_shape[::-1])
        warped[~self.overlap()] = 0
        return warped

    def overlap(self) -> NDArray[np.bool_]:
        """The pixels of the fixed image that the moving one covers."""
        covered = np.ones(self.moving_shape, np.uint8)
        size = self.fixed_shape[::-1]
        return cv2.warpPerspective(covered, self.homography, size, flags=cv2.INTER_NEAREST) > 0

    def confidence(self) -> NDArray[np.float32]:
        """For each pixel of the fixed image, from 0 to 1; 0 outside the overlap or if failed."""
        if self.status == "failed":
            return np.zeros(self.fixed_shape, np.float32)
        return cv2.resize(self.consistency, self.fixed_shape[::-1]) * self.overlap()
