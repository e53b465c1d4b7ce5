"""A module's measured power against what it should deliver."""

from collections.abc import Sequence
from statistics import median
from typing import Literal

from pvdx.field.iv import CurveAnalysis
from pvdx.field.thresholds import Thresholds
from pvdx.schema import Strict


class PowerDeviation(Strict):
    pmp: float
    reference_pmp: float
    against: Literal["nameplate", "siblings"]
    corrected: bool
    """Whether both are at standard conditions, or both as measured."""

    @property
    def deficit(self) -> float:
        return 1 - self.pmp / self.reference_pmp


def power_deviation(
    curve: CurveAnalysis,
    nameplate_pmp: float | None = None,
    siblings: Sequence[CurveAnalysis] = (),
    thresholds: Thresholds | None = None,
) -> PowerDeviation | None:
    """Against the nameplate, else the median of `siblings`: other modules of the same type.

    Only like is compared with like, so a curve of unknown conditions never meets a nameplate.
    """
    fewest = (thresholds or Thresholds.load()).iv.min_siblings
    if curve.stc and curve.stc.pmp:
        if nameplate_pmp:
            return PowerDeviation(
                pmp=curve.stc.pmp, reference_pmp=nameplate_pmp, against="nameplate", corrected=True
            )
        pmp, others = curve.stc.pmp, [s.stc.pmp for s in siblings if s.stc and s.stc.pmp]
    elif curve.pmp and curve.irradiance is None:
        pmp, others = curve.pmp, [s.pmp for s in siblings if s.pmp and s.irradiance is None]
    else:
        return None
    if len(others) < fewest:
        return None
    return PowerDeviation(
        pmp=pmp, reference_pmp=median(others), against="siblings", corrected=bool(curve.stc)
    )
