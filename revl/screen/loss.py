"""The screen's loss: the class, every defect that is present, and where each one lies.

One label for a whole cell says little about a hairline, and may say more about its module.
A drawn crack can fall on any module, and its place is known.
"""

from torch import Tensor
from torch.nn import functional as F

from revl.screen.heads import ScreenOutput

NO_CLASS = -1

_PLACE_WEIGHT, _UNPLACED_WEIGHT = 10, 0.2
_COVERS = 0.25
"""A place holds a defect once this share of it is covered."""
_PEAK_SHARE = 0.02


def screen_loss(output: ScreenOutput, labels: Tensor, present: Tensor, places: Tensor) -> Tensor:
    by_class = F.cross_entropy(output.logits, labels, ignore_index=NO_CLASS)
    by_presence = F.binary_cross_entropy_with_logits(output.presence, present)
    # Some class is present in every picture of PV, be it only `clean`, and none in any other.
    shows_pv = (labels != NO_CLASS).float()
    by_pv = F.binary_cross_entropy_with_logits(output.presence.logsumexp(1), shows_pv)
    return by_class + by_presence + by_pv + evidence_loss(output.evidence, places)


def evidence_loss(evidence: Tensor, places: Tensor) -> Tensor:
    """Where a class is known to be present but not where, its map only has to peak somewhere."""
    unplaced = places.isnan().flatten(2).any(2)
    rows, columns = evidence.shape[2:]
    covered = F.adaptive_avg_pool2d(places.nan_to_num(), (rows, columns))
    truth = (covered / _COVERS).clamp(max=1)
    by_place = F.binary_cross_entropy_with_logits(evidence, truth, reduction="none").mean((2, 3))
    flat = evidence.flatten(2)
    peaks = flat.topk(max(1, round(_PEAK_SHARE * flat.shape[2])), dim=2).values.mean(2)
    losses = _PLACE_WEIGHT * by_place * ~unplaced + _UNPLACED_WEIGHT * F.softplus(-peaks) * unplaced
    return losses.sum(1).mean()
