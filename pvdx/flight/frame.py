"""All that one drone frame has to say by itself: whether it is one, its modules and their heat."""

from dataclasses import dataclass, fields
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from pvdx.flight.camera import CameraPose, Points
from pvdx.flight.heat.measure import HEIGHT, WIDTH, Readings, measure_modules
from pvdx.flight.outlines import quads as geometry
from pvdx.flight.outlines.find import Outlines, find_outlines
from pvdx.flight.tracking.features import GroundFeatures, ground_features
from pvdx.flight.tracking.geometry import FrameGeometry
from pvdx.images import Image
from pvdx.images.palette import colouring
from pvdx.images.preprocess import grey
from pvdx.images.warmth import warmth_of

MIN_WIDTH_PX = 16
"""Below this, a cell is under three pixels across, and a hot one blurs away."""

_SMALLEST_FRAME_PX = 120
_LOWEST_PITCH = -30
_MOST_EVEN_SHARE = 0.25
_BRIGHT_RIM = 5
"""Grey levels above a module's face."""
_BLACK_HOT = (
    "The modules' edges are brighter than their faces, so this grey frame may be black-hot, in "
    "which faults are dark. Invert it, or export it with temperatures or in a colour palette."
)
_PER_MODULE = "quads", "table_edges", "fingerprints"


@dataclass(frozen=True)
class MeasuredFrame:
    geometry: FrameGeometry
    readings: Readings
    features: GroundFeatures
    in_degrees: bool

    def to_bytes(self) -> bytes:
        shape = self.geometry
        pose = shape.pose.model_dump_json() if shape.pose else ""
        arrays = vars(self.readings) | vars(self.features)
        arrays |= {name: getattr(shape, name) for name in ("size", *_PER_MODULE)}
        arrays |= {"pose": bytearray(pose.encode()), "in_degrees": self.in_degrees}
        return save({name: np.ascontiguousarray(values) for name, values in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = load(data)
        pose = CameraPose.model_validate_json(text) if (text := stored["pose"].tobytes()) else None
        return cls(
            FrameGeometry(
                tuple(stored["size"].tolist()), pose, *map(stored.__getitem__, _PER_MODULE)
            ),
            Readings(*(stored[field.name] for field in fields(Readings))),
            GroundFeatures(stored["points"], stored["descriptors"]),
            stored["in_degrees"].item(),
        )


def measure_frame(
    image: Image, pose: CameraPose | None, is_thermal: bool
) -> MeasuredFrame | str | None:
    """Or why the frame cannot be judged; or None if the image is no thermal view of a plant.

    `pose` is only for a picture that a drone took. `is_thermal` is false if nothing says so.
    """
    if min(image.pixels.shape[:2]) < _SMALLEST_FRAME_PX or (warmth := warmth_of(image)) is None:
        return None
    aerial = pose is not None and is_thermal and not _is_close_up(pose)
    found = find_outlines(warmth, is_thermal, _expected_width(pose, max(warmth.shape)))
    if not _shows_modules(found, aerial, is_thermal) or (not pose and _is_graphic(image)):
        if aerial:
            return "This drone frame shows no whole modules, or shows them from too far away."
        return None
    widths = geometry.lengths(found.quads)[:, 0]
    if (width := np.median(widths)) < MIN_WIDTH_PX:
        return (
            f"This drone frame was taken from too far away: its modules are about {width:.0f} "
            f"pixels wide, and grading one takes {MIN_WIDTH_PX}. Fly lower, or use a longer lens."
        )
    if image.temperatures is None and _may_be_black_hot(image, warmth, found.quads):
        return _BLACK_HOT
    if pose is None and image.gps:
        pose = CameraPose(gps=image.gps)
    if pose and pose.pitch > _LOWEST_PITCH:
        pose = None  # Towards the horizon, a small error in the angle is a large one on the ground.
    large = widths >= 0.9 * MIN_WIDTH_PX
    quads, in_degrees = found.quads[large], image.temperatures is not None
    readings = measure_modules(warmth, quads, found.tables[large], in_degrees)
    fingerprints = np.arcsinh(np.column_stack([readings.offset * 3, readings.spot]))
    size = warmth.shape[1], warmth.shape[0]
    shape = FrameGeometry(
        size, pose, quads, found.table_edges()[large], fingerprints * ~readings.glint[:, None]
    )
    return MeasuredFrame(shape, readings, ground_features(warmth, found.maps.module), in_degrees)


def _is_graphic(image: Image) -> bool:
    """Rows of buttons on a screenshot form a lattice too. But a sensor leaves no area so even."""
    if image.temperatures is not None:
        return False
    steps = cv2.morphologyEx(grey(image.pixels), cv2.MORPH_GRADIENT, np.ones((3, 3)))
    return bool(np.mean(steps == 0) > _MOST_EVEN_SHARE)


def _may_be_black_hot(image: Image, warmth: NDArray[np.float32], quads: Points) -> bool:
    """A module's aluminium frame mirrors the cold sky, so in white-hot grey it is dark."""
    crops = geometry.rectified(warmth, quads, (WIDTH, HEIGHT))
    usual = np.median(crops - np.median(crops, (1, 2), keepdims=True), 0)
    rim = np.r_[usual[0], usual[-1], usual[:, 0], usual[:, -1]].mean()
    return bool(rim > _BRIGHT_RIM) and colouring(image.pixels) == "grey"


def _expected_width(pose: CameraPose | None, side: int) -> float | None:
    """In pixels, of a module that is a metre wide and level with the take-off point."""
    if not (pose and pose.focal and pose.height and pose.height > 5):
        return None
    return pose.focal * side * abs(np.sin(np.radians(pose.pitch))) / pose.height


def _is_close_up(pose: CameraPose) -> bool:
    return pose.height is not None and 0 <= pose.height < 3 * (pose.focal or 1)


def _shows_modules(found: Outlines, aerial: bool, is_thermal: bool) -> bool:
    """The less else is known of an image, the more it takes."""
    if aerial:
        return len(found.quads) >= 2
    return len(found.quads) >= (3 if is_thermal else 6) and found.is_convincing()
