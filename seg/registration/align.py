"""Trying each technique in turn, until one's result passes the check."""

from collections.abc import Iterator

import numpy as np

from pvdx.domain import Method, Pixels
from pvdx.field.cells.grid import rescaling
from seg.registration.check import Check
from seg.registration.corners import match_corners
from seg.registration.keypoints import match_keypoints
from seg.registration.refine import refine
from seg.registration.result import Matrix, Registration, Technique
from seg.registration.search import match_structure
from seg.registration.structure import Frame, View

MIN_SIDE = 16


def register(
    fixed: Pixels, moving: Pixels, like_modalities: bool = False, method: Method = "default"
) -> Registration:
    """`like_modalities` only puts SIFT first; `method="paper"` tries nothing else."""
    shapes = (fixed.shape[0], fixed.shape[1]), (moving.shape[0], moving.shape[1])

    def failed(reason: str) -> Registration:
        frames = rescaling(*np.divide(*shapes)[::-1])
        return Registration("failed", frames, None, None, *shapes, reason=reason)

    if any(min(shape) < max(MIN_SIDE, max(shape) / 50) for shape in shapes):
        return failed(f"An image under {MIN_SIDE} px a side, or a mere strip, cannot be aligned.")
    first, second = Frame.of(fixed), Frame.of(moving)

    def ok(found: Matrix, error: float, technique: Technique, check: Check | None) -> Registration:
        homography = np.linalg.inv(first.from_file) @ found @ second.from_file
        error_px = round(error / first.from_file[0, 0], 3)
        consistency = check.consistency(first.image.shape) if check else np.ones((1, 1), np.float32)
        return Registration(
            "ok", homography / homography[2, 2], error_px, technique, *shapes, "", consistency
        )

    corners = None if method == "paper" else match_corners(first.image, second.image)
    best = 0.0
    for homography, technique in _candidates(first, second, corners, like_modalities, method):
        if view := View.of(first, second, homography):
            check = Check.of(view)
            if check.holds:
                return ok(homography, check.error, technique, check)
            best = max(best, check.agreement)
    if corners:
        return ok(*corners, "corners", None)
    return failed(
        f"No alignment was found that the images bear out (at best {best:.0%} of their blocks "
        "agreed). They may show different objects, or overlap too little."
    )


def _candidates(
    fixed: Frame,
    moving: Frame,
    corners: tuple[Matrix, float] | None,
    like_modalities: bool,
    method: Method,
) -> Iterator[tuple[Matrix, Technique]]:
    sift_first = like_modalities or method == "paper"
    if sift_first and (found := match_keypoints(fixed.image, moving.image)):
        yield found
    if method == "paper":
        return
    if corners:
        yield refine(fixed, moving, corners[0]), "structure"
        return
    for homography in match_structure(fixed, moving):
        yield homography, "structure"
    if not sift_first and (found := match_keypoints(fixed.image, moving.image)):
        yield found
