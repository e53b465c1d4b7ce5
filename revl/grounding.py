"""Where a reasoning model's evidence lies, by the screen that was trained with it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pvdx.data.dataset import Dataset
from pvdx.domain import Picture
from pvdx.rationales import Rationale, compose
from pvdx.rationales.claims import ABOUT_THE_PICTURE
from pvdx.rationales.evidence import Evidence, find_evidence
from pvdx.rationales.measure import Measurement, unevenness
from pvdx.rationales.rationale import COMPOSER
from pvdx.rationales.store import Rationales
from pvdx.storage import Location
from revl.screen import Screen

SCREEN = "screen"
"""Its folder within the reasoning model's."""


def screen_of(model: Location) -> Location | None:
    """A model of version 0.1, or one trained with `screen=null`, has none."""
    return model / SCREEN if (model / SCREEN).is_folder() else None


def load_screen(model: Path, device: str) -> Screen | None:
    return Screen.load(model / SCREEN, device) if screen_of(Location.of(model)) else None


def locate(
    screen: Screen | None, pictures: Sequence[Picture], labels: Sequence[str]
) -> list[Evidence | None]:
    """The evidence of each picture's class, in the picture as it was given."""
    located: list[Evidence | None] = [None] * len(pictures)
    if not screen:
        return located
    taxonomy = screen.card.taxonomy
    if wanted := [index for index, label in enumerate(labels) if label != taxonomy.clean]:
        for index, maps in zip(wanted, screen.evidence([pictures[i] for i in wanted]), strict=True):
            pose, posed = screen.settings.pose(pictures[index])
            if found := find_evidence(posed, maps[taxonomy.names.index(labels[index])]):
                located[index] = replace(found, box=pose.undo_box(found.box))
    return located


def measured(picture: Picture, evidence: Evidence | None) -> Measurement:
    height, width = picture.pixels.shape[:2]
    mark = evidence.mark((height, width)) if evidence else None
    return Measurement(picture.modality, unevenness(picture), mark)


class GroundedRationales(Rationales):
    """Where the composer has only a class to go on, the screen says where the evidence lies."""

    def __init__(self, dataset: Dataset, screen: Screen | None) -> None:
        super().__init__(dataset)
        self._screen, self._grounded = screen, dict[str, Rationale]()

    def __getitem__(self, sample_id: str) -> Rationale:
        stored, sample = super().__getitem__(sample_id), self.samples[sample_id]
        if not self._screen or sample.annotations or stored.author != COMPOSER:
            return stored
        if sample_id not in self._grounded:
            picture = sample.picture()
            (evidence,) = locate(self._screen, [picture], [sample.label])
            seen = compose(sample, self.taxonomy, measured(picture, evidence))
            lines = {field: getattr(seen.upright, field) for field in ABOUT_THE_PICTURE}
            self._grounded[sample_id] = Rationale(replace(stored.upright, **lines), seen.mark)
        return self._grounded[sample_id]
