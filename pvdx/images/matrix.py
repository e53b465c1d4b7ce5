"""Temperatures exported as a text matrix, one row of the image on each line."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from pvdx.errors import PvdxError
from pvdx.tables import read_table

MAX_MATRIX_BYTES = 32_000_000
# An I-V curve or a label file is also a table of numbers, but a narrow one.
_LEAST_SIDE = 16


def are_degrees(values: NDArray[np.generic]) -> bool:
    """Whether these can be degrees Celsius of a solar plant, not counts, kelvins or shares of 1."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return False
    low, middle, high = np.percentile(finite, (0.1, 50, 99.9))
    return bool(low > -90 and -50 < middle < 100 and high < 700 and not 0 <= low <= high <= 1)


def matrix_temperatures(data: bytes, name: str) -> NDArray[np.float32] | None:
    """None unless `data` is such a matrix. Titles, and row and column numbers, are left out."""
    if len(data) > MAX_MATRIX_BYTES:
        return None
    try:
        table = read_table(data, name)
    except PvdxError:
        return None
    width, height = Counter(map(len, table.rows)).most_common(1)[0]
    if min(width, height) < _LEAST_SIDE:
        return None
    first = next(i for i, row in enumerate(table.rows) if len(row) == width)
    rows = [[table.number(cell) for cell in row] for row in table.rows[first:]]
    if any(len(row) != width and 2 * row.count(None) < len(row) for row in rows):
        return None  # Cut short, or not a rectangle.
    rows = [row for row in rows if len(row) == width]
    with np.errstate(over="ignore"):
        values = np.array(rows, dtype=np.float32)
    values = values[~_is_caption(values)]
    values = values[:, ~_is_caption(values.T)]
    if min(values.shape) < _LEAST_SIDE or np.isnan(values).mean() > 0.1:
        return None
    return values if are_degrees(values) else None


def _is_caption(lines: NDArray[np.float32]) -> NDArray[np.bool_]:
    """For each line, whether it is mostly words, or the first and counting up by one."""
    captions = 2 * np.isnan(lines).sum(axis=1) > lines.shape[1]
    if len(lines):
        captions[0] |= bool(lines[0, 1:2] <= 2) and (np.diff(lines[0, 1:]) == 1).all()
    return captions
