"""Measuring a sample: its annotated defect if it has one, or else whatever stands out most."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pvdx.data.dataset import Annotation, Sample
from pvdx.domain import Modality
from pvdx.images.preprocess import grey
from pvdx.rationales.marks import Mark
from pvdx.rationales.salience import blackout, most_salient


@dataclass(frozen=True)
class Measurement:
    modality: Modality
    unevenness: float
    """The typical departure from the median brightness, as a share of it."""
    mark: Mark | None = None
    annotated: int = 0
    """How many defects of the sample's class are annotated; `mark` is the largest."""


def measure(sample: Sample, is_clean: bool) -> Measurement:
    """Of the picture that a classifier is shown."""
    picture = sample.picture()
    image = grey(picture.pixels)
    level = max(float(np.median(image[::2, ::2])), 1)
    unevenness = float(np.median(np.abs(image[::2, ::2] - np.float32(level)))) / level
    labelled = [note for note in sample.annotations if note.label == sample.label]
    visible = [note for note in labelled if picture.modality in note.visible_in]
    marks = [mark for note in visible if (mark := _annotated(note, image))]
    if marks:
        largest = max(marks, key=lambda mark: mark.cover)
        return Measurement(picture.modality, unevenness, largest, len(marks))
    hidden = is_clean or (labelled and not visible)
    return Measurement(picture.modality, unevenness, None if hidden else most_salient(picture))


def contrast(image: NDArray[np.uint8], mask: NDArray[np.bool_]) -> float | None:
    """Against the pixels around the mask. None where there are too few of those."""
    if mask.mean() > 0.6:
        return blackout(image)
    reach = 2 * max(max(image.shape) // 40, 2) + 1
    around = cv2.dilate(mask.astype(np.uint8), np.ones((reach, reach), np.uint8)) > mask
    return float(image[mask].mean() / max(float(np.median(image[around])), 1) - 1)


def _annotated(note: Annotation, image: NDArray[np.uint8]) -> Mark | None:
    if note.rle and note.rle.size == image.shape and (mask := note.rle.decode()).any():
        return Mark.of_mask(mask, contrast(image, mask))
    height, width = image.shape
    left, top, right, bottom = np.clip(note.box, 0, [width, height] * 2).tolist()
    mask = np.zeros(image.shape, bool)
    mask[round(top) : round(bottom), round(left) : round(right)] = True
    if not mask.any():
        return None
    return Mark.of_box((left, top, right, bottom), (height, width), contrast(image, mask))
