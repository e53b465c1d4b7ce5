"""What a screen's card records about its network and its input. This needs no torch."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue

from pvdx.domain import Picture
from pvdx.images.pose import Pose, posed
from pvdx.images.preprocess import Preprocessing, resize
from pvdx.schema import Strict
from pvdx.taxonomy import Flip

WEIGHTS = "model.safetensors"

_AXES = {"horizontal": 3, "vertical": 2}


class ScreenSettings(Strict):
    architecture: str
    """A timm architecture, or the model type of `config`."""
    config: dict[str, JsonValue] | None = None
    """The configuration of a transformers backbone."""
    height: int
    width: int
    preprocessing: Preprocessing
    shallow: bool = False
    """Without a CNN's last stage, or without the last third of a transformer's layers."""
    flips: tuple[Flip, ...] = ()
    """If any, the logits are averaged with those of the image flipped in these ways at once."""
    head: Literal["timm", "linear", "attention"] = "timm"
    """Version 0.1 used timm's own head, which draws no evidence map."""
    pose_flips: tuple[Flip, ...] | None = None
    """The flips of the standard pose. With None, as in version 0.1, a picture is not turned."""
    second_labels: bool = False
    """Whether it was trained on images that have several defects."""

    @property
    def flip_axes(self) -> list[int]:
        """Of a batch of inputs."""
        return [_AXES[flip] for flip in self.flips]

    def pose(self, picture: Picture) -> tuple[Pose, Picture]:
        return posed(picture, self.pose_flips)

    def input(self, picture: Picture) -> NDArray[np.float32]:
        """Of a picture that is already posed."""
        pixels = resize(picture.pixels, self.height, self.width)
        return self.preprocessing.apply(pixels, picture.modality)
