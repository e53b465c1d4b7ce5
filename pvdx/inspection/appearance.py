"""What an image looks like, without a model: whether it shows PV, and of which modality."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pvdx.domain import Modality, Pixels
from pvdx.field.cells import Grid, find_cells
from pvdx.field.cells.wafer import is_speckled, shows_busbars, shows_cell
from pvdx.images.palette import Colouring, colouring, intensity
from pvdx.model_card import ModelCard

_SMALLEST_CELL = 48
"""Pixels. Busbars do not show in fewer."""
_CELLS_SAMPLED = 9
_DARK_BELOW = 25
THERMAL_SENSORS = {
    *((60, 80), (120, 160), (192, 256), (240, 320), (256, 320), (256, 336), (288, 384)),
    *((348, 464), (480, 640), (512, 640), (768, 1024), (1024, 1280)),
}


@dataclass
class Appearance:
    """Each property is worked out only if it is asked for, since most images need few of them."""

    pixels: Pixels
    given_grid: tuple[int, int] | None = None
    usual_grids: Sequence[tuple[int, int]] = ()
    has_temperatures: bool = False

    @cached_property
    def grid(self) -> Grid:
        views = [self.pixels]
        if self.has_temperatures and (warm := np.percentile(self.pixels, 85)) < 128:
            # Hot cells take up most of the range, and would be taken for the module's corners.
            views.append(cv2.convertScaleAbs(self.pixels, alpha=255 / max(1, warm)))
        grids = (find_cells(view, self.given_grid, self.usual_grids) for view in views)
        return max(grids, key=lambda grid: len(grid.cells) * grid.fits_well)

    @cached_property
    def glow(self) -> Pixels:
        return intensity(self.pixels)

    @cached_property
    def shows_el_cells(self) -> bool:
        """Whether a grid fits well or is usual in the survey, or its cells look like cells."""
        if self.is_thumbnail and not self.given_grid:
            return False
        grid = self.grid
        if len(grid.cells) == 1:
            return not grid.doubts and shows_cell(grid.cut(self.glow))
        is_usual = sorted((grid.rows, grid.columns)) in map(sorted, self.usual_grids)
        is_sure = (grid.fits_well or is_usual) and not self.most_cells(is_speckled)
        return not grid.is_dark_on_light and (is_sure or self.most_cells(shows_cell))

    @property
    def is_thumbnail(self) -> bool:
        return min(self.pixels.shape[:2]) < _SMALLEST_CELL

    def modality(self, cards: Sequence[ModelCard]) -> Modality:
        """Of the modalities that the image may have, the likeliest that a model takes."""
        colour = colouring(self.pixels)
        possible = self._possible_modalities(colour)
        taken = [{m for card in cards for m in card.modalities}]
        if colour == "grey":
            # A fusion segmenter takes everything, so the classifiers say more about the survey.
            taken.insert(0, {m for c in cards if c.kind != "segmentation" for m in c.modalities})
        return next((m for known in taken for m in possible if m in known), possible[0])

    def _possible_modalities(self, colour: Colouring) -> tuple[Modality, ...]:
        if colour == "grey":
            if self.is_thumbnail:
                return ("ir", "el", "rgb")
            if tuple(sorted(self.pixels.shape[:2])) in THERMAL_SENSORS and not self.shows_el_cells:
                return ("ir", "rgb")
            return ("el", "ir", "rgb")
        if colour == "plot palette":
            return ("el", "ir") if self.shows_el_cells else ("ir", "el")
        if colour == "heat palette":
            # Heat spreads, so a thermal image never shows busbars as thin dark lines.
            return ("el",) if self.shows_el_cells and self.most_cells(shows_busbars) else ("ir",)
        # EL through a converted colour camera is tinted, and often mostly dark.
        if colour == "tinted" or np.median(self.pixels[::16, ::16]) < _DARK_BELOW:
            return ("el", "rgb") if self.shows_el_cells else ("rgb", "el")
        return ("rgb",)

    def most_cells(self, test: Callable[[Pixels], bool]) -> bool:
        sample = self.grid.cells[:: max(1, len(self.grid.cells) // _CELLS_SAMPLED) | 1]
        return 2 * sum(test(cell.cut(self.glow)) for cell in sample) > len(sample)
