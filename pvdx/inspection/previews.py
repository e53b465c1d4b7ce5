"""Small pictures of a file and of its worst cells, with and without their masks."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Pixels
from pvdx.inspection.findings import Finding, Preview
from pvdx.inspection.glossary import Glossary
from pvdx.inspection.shots import Shot
from pvdx.inspection.views import View, outlines
from pvdx.pages import image_uri

CELLS_SHOWN = 12
_SIDE, _MODULE_SIDE = 320, 880
_SMALLEST_OVERLAY = 240
_TINT = 0.3

Outline = tuple[str, list[NDArray[np.float32]]]
"""A colour, and borders in the file's pixels."""


def make_previews(shot: Shot, finding: Finding, glossary: Glossary) -> list[Preview]:
    """The module first, then its cells that have a defect or need review, the worst first."""
    drawn = [(mask.cell, (glossary.colour(mask.label), outlines(mask))) for mask in finding.masks]
    quiet = not (finding.needs_review or finding.masks or glossary.is_defect(finding.label))
    side = _MODULE_SIDE if finding.cells or max(shot.pixels.shape) > _MODULE_SIDE else _SIDE
    if quiet:
        side //= 2
    shown = [(shot.module_view(), side, [outline for _, outline in drawn])]
    for cell in glossary.worst_first(filter(glossary.is_notable, finding.cells))[:CELLS_SHOWN]:
        own = [outline for place, outline in drawn if place == cell.place]
        shown.append((View.within(cell.corners, cell.place), _SIDE, own))
    return [_preview(finding.file, shot.pixels, *picture) for picture in shown]


def _preview(file: str, pixels: Pixels, view: View, side: int, drawn: Sequence[Outline]) -> Preview:
    cut = view.cut(pixels)
    longest = max(cut.shape[:2])
    scale = min(side, max(longest, _SMALLEST_OVERLAY if drawn else 0)) / longest
    size = [max(1, round(length * scale)) for length in cut.shape[1::-1]]
    small = cv2.resize(cut, size, interpolation=cv2.INTER_AREA)
    overlay = image_uri(_overlay(small, view, scale, drawn), side) if drawn else None
    return Preview(file=file, cell=view.place, image=image_uri(small, side), overlay=overlay)


def _overlay(small: Pixels, view: View, scale: float, drawn: Sequence[Outline]) -> Pixels:
    lined = cv2.cvtColor(small, cv2.COLOR_GRAY2RGB) if small.ndim == 2 else small.copy()
    filled = lined.copy()
    for colour, borders in drawn:
        rgb = tuple(bytes.fromhex(colour[1:]))
        polygons = [((view.from_file(border) + 0.5) * scale).astype(np.int32) for border in borders]
        cv2.fillPoly(filled, polygons, rgb)
        for canvas in (lined, filled):
            cv2.polylines(canvas, polygons, True, rgb, 2, cv2.LINE_AA)
    return cv2.addWeighted(filled, _TINT, lined, 1 - _TINT, 0)
