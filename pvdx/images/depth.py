"""From 16-bit and float samples to 8 bits, keeping the contrast."""

import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels

# Dead and hot sensor pixels must not set the range.
_PERCENTILES = (0.1, 99.9)
_SAMPLED = 1_000_000
_LEAST_SPREAD = 0.25


def to_8_bits(values: NDArray[np.generic]) -> Pixels:
    black, white = _levels(values)
    scaled = (values.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(scaled, copy=False).clip(0, 255)).astype(np.uint8)


def _levels(values: NDArray[np.generic]) -> tuple[float, float]:
    """The values that become black and white."""
    step = int((values.size / _SAMPLED) ** 0.5) + 1
    sampled = values[::step, ::step].astype(np.float64)
    finite = sampled[np.isfinite(sampled)]
    if not finite.size:
        raise ValueError("it holds no finite value")
    low, high = map(float, np.percentile(finite, _PERCENTILES))
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    if values.dtype.kind == "u":
        # Cameras put 10, 12 or 14 bits in a 16-bit file. Where the picture fills that range,
        # black stays black, because in EL the ratio of two brightnesses has a meaning.
        full_scale = 2 ** int(max(high, 1)).bit_length() - 1
        if high - low >= _LEAST_SPREAD * full_scale:
            return 0, full_scale
    return (low, high) if high > low else (min(low, 0), max(high, 1))
