"""One decoded image on its way through an inspection."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from pvdx.domain import MODALITIES, Modality, Pixels, Unit
from pvdx.images import Image, decode_image
from pvdx.inspection.findings import FileMask, Finding, Place
from pvdx.inspection.inputs import InputFile
from pvdx.inspection.models import Verdict
from pvdx.inspection.quality import find_flaws
from pvdx.inspection.views import View
from pvdx.model_card import ModelCard

_COLOURLESS_BELOW = 12


@dataclass
class Shot:
    """Starts with what can be measured without a model, and collects what the models say."""

    measured: Finding
    pixels: Pixels
    modality: Modality
    verdicts: list[tuple[Place | None, Verdict]] = field(default_factory=list)
    masks: list[FileMask] = field(default_factory=list)
    segmented_by: ModelCard | None = None

    def module_view(self) -> View:
        return View()

    def views(self, unit: Unit) -> list[View]:
        """What a model of this unit should be shown."""
        return [View()]

    def add_masks(self, masks: Iterable[FileMask]) -> None:
        """A mask that was not drawn on a cut cell belongs to the cell under its centre."""
        for mask in masks:
            left, top, right, bottom = mask.box
            centre = ((left + right) / 2, (top + bottom) / 2)
            under = (
                cell.place
                for cell in self.measured.cells
                if cv2.pointPolygonTest(np.array(cell.corners, np.float32), centre, False) >= 0
            )
            self.masks.append(mask.model_copy(update={"cell": mask.cell or next(under, None)}))


def read_shot(file: InputFile, module: str, cards: Sequence[ModelCard]) -> Shot:
    image = decode_image(file.data, file.name)
    modality = file.modality if file.modality in MODALITIES else guess_modality(image, cards)
    height, width = image.pixels.shape[:2]
    measured = Finding(
        file=file.name,
        module=module,
        modality=modality,
        size=(width, height),
        time=image.time,
        gps=image.gps,
        quality=find_flaws(image.pixels, modality, None),
    )
    return Shot(measured, image.pixels, modality)


def guess_modality(image: Image, cards: Sequence[ModelCard]) -> Modality:
    """Temperatures mean thermal. Otherwise the likeliest, by colour, that a model takes."""
    if image.temperatures is not None:
        return "ir"
    taken = [{m for card in cards for m in card.modalities}]
    likeliest: tuple[Modality, ...] = ("rgb", "ir", "el")
    if not _has_colour(image.pixels):
        likeliest = MODALITIES
        # A fusion segmenter takes everything, so the classifiers say more about the survey.
        taken.insert(0, {m for c in cards if c.kind != "segmentation" for m in c.modalities})
    return next((m for known in taken for m in likeliest if m in known), likeliest[0])


def _has_colour(pixels: Pixels) -> bool:
    step = max(1, min(pixels.shape[:2]) // 32)
    return pixels.ndim == 3 and np.ptp(pixels[::step, ::step], axis=2).mean() > _COLOURLESS_BELOW
