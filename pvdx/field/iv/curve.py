"""One sweep of a tracer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Curve:
    """Volts, rising, and amperes, positive where the module delivers power."""

    voltage: NDArray[np.float64]
    current: NDArray[np.float64]
    irradiance: float | None = None
    """W/m², where the file states it."""
    temperature: float | None = None
    """Of the module, in degrees Celsius, where the file states it."""
    notes: tuple[str, ...] = ()
    """What the reader had to decide or leave out."""
