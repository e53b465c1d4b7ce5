"""A segmentation model's scores, as reports store them."""

from pydantic import Field

from pvdx.schema import Strict


class ClassScores(Strict):
    """None where the data cannot say: mask figures for boxes, recall with nothing to find."""

    defects: int
    box_ap: float | None
    box_ap50: float | None
    mask_ap: float | None
    mask_ap50: float | None
    iou: float | None
    dice: float | None
    boundary_f1: float | None
    precision: float | None
    recall: float | None


class Scores(Strict):
    images: int
    false_alarms: float | None
    """The share of clean images on which anything is drawn."""
    overall: ClassScores
    """The mean over the classes."""
    classes: dict[str, ClassScores]
    ablation: dict[str, ClassScores] = Field(default_factory=dict)
    """`overall` with only some modalities, as in `el+ir`, and with `no attention`."""
