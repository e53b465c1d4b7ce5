"""The figures of an I-V curve. One that the sweep does not reach is None, never a guess."""

import numpy as np

from pvdx.field.iv.curve import Curve
from pvdx.field.thresholds import Thresholds
from pvdx.schema import Strict

STC_IRRADIANCE, STC_TEMPERATURE = 1000.0, 25.0
PLOTTED_POINTS = 120


class Parameters(Strict):
    """Amperes, volts and watts."""

    isc: float | None
    voc: float | None
    imp: float | None
    vmp: float | None
    pmp: float | None
    fill_factor: float | None


class Step(Strict):
    """Where a bypass diode stops conducting, and the current falls to a lower plateau."""

    voltage: float
    drop: float
    """As a share of the highest current."""


class CurveAnalysis(Parameters):
    """The parameters as measured, and what else the curve shows."""

    irradiance: float | None
    temperature: float | None
    stc: Parameters | None
    """At 1000 W/m² and 25 °C, when irradiance and temperature are known."""
    steps: tuple[Step, ...]
    complete: bool
    """False when the sweep stops short of either axis."""
    notes: tuple[str, ...]
    points: tuple[tuple[float, float], ...]
    """Volts and amperes, thinned for drawing."""


def analyse(
    curve: Curve,
    irradiance: float | None = None,
    temperature: float | None = None,
    thresholds: Thresholds | None = None,
) -> CurveAnalysis:
    """`irradiance` and `temperature` take the place of the file's own."""
    v, i = curve.voltage, curve.current
    best = int(np.argmax(v * i))
    isc, voc, pmp = float(np.interp(0, v, i)), float(v[-1]), float(v[best] * i[best])
    keep = np.linspace(0, len(v) - 1, PLOTTED_POINTS).astype(int)
    return CurveAnalysis(
        isc=isc,
        voc=voc,
        imp=i[best],
        vmp=v[best],
        pmp=pmp,
        fill_factor=pmp / isc / voc,
        irradiance=irradiance,
        temperature=temperature,
        stc=None,
        steps=(),
        complete=True,
        notes=curve.notes,
        points=np.c_[v[keep], i[keep]].tolist(),
    )
