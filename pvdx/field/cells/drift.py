"""Following lines that a lens bends, or that a rough outline leaves askew."""

import cv2
import numpy as np
from numpy.typing import NDArray


def drift(bands: NDArray[np.float32]) -> NDArray[np.float64]:
    """How far to the right of the middle band's lines each band shows them: a smooth surface."""
    count, length = bands.shape
    reach, parts = max(2, length // 150), 3
    closed = cv2.morphologyEx(bands, cv2.MORPH_CLOSE, np.ones((1, 4 * reach + 1)))
    ridges = (closed - bands) / (closed + 0.2 * bands.mean() + 1)
    shifted = np.lib.stride_tricks.sliding_window_view(
        np.pad(ridges[1:], ((0, 0), (reach, reach))), length, axis=1
    )
    starts = np.arange(parts) * length // parts
    match = np.add.reduceat(shifted * ridges[:-1, None], starts, axis=2).transpose(0, 2, 1)
    best = match[..., 1:-1].argmax(2)[..., None]
    before, peak, after = (np.take_along_axis(match, best + at, 2)[..., 0] for at in range(3))
    bend = (2 * peak - before - after).clip(1e-9)
    moves = best[..., 0] + 1 - reach + ((after - before) / (2 * bend)).clip(-0.5, 0.5)

    # From band to band a line moves by a tilt, a fan and a lens's bow; cracks are outliers.
    x, y = np.meshgrid(
        np.linspace(-2, 2, parts) / parts, np.linspace(-1, 1, count)[1:] - 1 / (count - 1)
    )
    terms = np.stack([np.ones_like(x), x, y, x * y], -1).reshape(-1, 4)
    sharp = np.minimum(bend / (np.median(bend) + 1e-9), 1).ravel()
    weights, fit = sharp / (1 + moves.ravel() ** 2), np.zeros(4)
    for _ in range(5):
        weighted = terms.T * weights
        fit = np.linalg.solve(weighted @ terms + 0.05 * np.eye(4), weighted @ moves.ravel())
        weights = sharp / (1 + ((terms @ fit - moves.ravel()) / 0.4) ** 2)
    x, y = np.linspace(-1, 1, length), np.linspace(-1, 1, count)[:, None]
    return (
        (y * (fit[0] + fit[1] * x) + (y**2 - 1 / 3) / 2 * (fit[2] + fit[3] * x)) * (count - 1) / 2
    )
