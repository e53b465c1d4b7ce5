"""The paper's method: SIFT and RANSAC, then ECC if the matches are left more than 2 px apart."""

from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.field.cells.grid import project, rescaling
from pvdx.field.cells.outline import shrunk
from seg.registration.result import Match, Matrix, Technique

ECC_ABOVE_PX = 2.0
_RANSAC_PX = 5.0
_SIDE = 448
_MIN_MATCHES = 10


def reprojection_error(homography: Matrix, moving: NDArray, fixed: NDArray) -> float:
    """The mean distance between matched keypoints."""
    return float(np.linalg.norm(project(homography, moving) - fixed, axis=-1).mean())


def match_keypoints(fixed: Pixels, moving: Pixels) -> Iterator[Match]:
    (first, to_first), (second, to_second) = _prepared(fixed), _prepared(moving)
    sift = cv2.SIFT_create(1500, contrastThreshold=0.02, enable_precise_upscale=True)
    first_points, first_features = sift.detectAndCompute(first, None)
    second_points, second_features = sift.detectAndCompute(second, None)
    if min(len(first_points), len(second_points)) < _MIN_MATCHES:
        return
    pairs = [
        (second_points[best.queryIdx].pt, first_points[best.trainIdx].pt)
        for best, runner_up in cv2.BFMatcher().knnMatch(second_features, first_features, k=2)
        if best.distance < 0.8 * runner_up.distance
    ]
    if len(pairs) < _MIN_MATCHES:
        return
    sources, targets = np.array(pairs).transpose(1, 0, 2)
    homography, inliers = cv2.findHomography(sources, targets, cv2.RANSAC, _RANSAC_PX)
    if homography is None or inliers.sum() < _MIN_MATCHES:
        return
    kept = inliers.ravel() > 0
    technique: Technique = "sift"
    if reprojection_error(homography, sources[kept], targets[kept]) > ECC_ABOVE_PX:
        with suppress(cv2.error):  # ECC raises when it does not converge.
            homography, technique = enhanced_correlation(first, second, homography), "sift+ecc"
    yield Match(np.linalg.inv(to_first) @ homography @ to_second, technique)


def enhanced_correlation(fixed: Pixels, moving: Pixels, homography: Matrix) -> Matrix:
    """ECC on intensities, starting from `homography`."""
    backwards = np.linalg.inv(homography)
    start = (backwards / backwards[2, 2]).astype(np.float32)
    until = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-5)
    found = cv2.findTransformECC(fixed, moving, start, cv2.MOTION_HOMOGRAPHY, until)[1]
    return np.linalg.inv(found.astype(np.float64))


def _prepared(image: Pixels) -> tuple[Pixels, Matrix]:
    small = cv2.normalize(shrunk(image, _SIDE), None, 0, 255, cv2.NORM_MINMAX)
    return small, rescaling(*np.divide(small.shape, image.shape)[::-1])
