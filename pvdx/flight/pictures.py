"""Pictures of a frame and of its modules, for people and for models."""

import cv2
import numpy as np

from pvdx.domain import Pixels
from pvdx.field.cells import Quad
from pvdx.flight.camera import Points
from pvdx.flight.outlines.quads import rectified, scaled
from pvdx.flight.records import FrameCrop
from pvdx.images import Image
from pvdx.images.warmth import warmth_of

_CROP_MIDDLE, _LEVELS_PER_K = 150, 6
_FACE = 0.92
"""The share that is cut out. Classifiers take the cold aluminium frame for a warm module."""
_BELOW_K, _ABOVE_K = 12, 10
"""How far a frame's picture reaches on either side of the modules' temperatures."""


def crop_picture(image: Image, crop: FrameCrop) -> Pixels:
    """The module upright, in white-hot grey. A kelvin is the same step on all but very hot ones."""
    warmth = warmth_of(image)
    assert warmth is not None, "it was measured as a frame"
    cut = Quad(corners=scaled(np.array(crop.sighting.corners), _FACE).tolist()).cut(warmth)
    if image.temperatures is not None:
        cut = cut - np.median(cut)
        cut = _CROP_MIDDLE + cut * min(_LEVELS_PER_K, (255 - _CROP_MIDDLE) / max(cut.max(), 1))
    return np.clip(cut, 0, 255).astype(np.uint8)


def frame_picture(image: Image, quads: Points) -> Pixels:
    """Temperatures are coloured to suit the modules, however hot the ground is."""
    if image.temperatures is None or (warmth := warmth_of(image)) is None:
        return image.pixels
    low, high = np.percentile(rectified(warmth, quads, (3, 5)), (10, 85))
    start, end = low - _BELOW_K, high + _ABOVE_K
    grey = np.clip((warmth - start) * (255 / (end - start)), 0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
