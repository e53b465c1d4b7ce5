"""Building a detector from a config that is only data.

MMDetection imports or evaluates some strings in a config. A model folder holds one, so each
`type` in it must name a known building block before anything is built.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmengine import Config, ConfigDict, DefaultScope
from mmengine.registry import MODELS as LAYERS

from pvdx.errors import PvdxError
from seg.model.detector import FusionMaskRCNN

_OPERATORS = {"nms", "RoIAlign", "deconv"}
_PACKAGES = (
    "seg.model.",
    "torch.nn.",
    "mmcv.cnn.bricks.",
    *(f"mmdet.models.{name}." for name in ("necks", "losses", "dense_heads", "roi_heads")),
    *(
        f"mmdet.models.task_modules.{name}."
        for name in ("assigners", "samplers", "coders", "prior_generators")
    ),
)
_LOADING_KEYS = ("_scope_", "init_cfg", "pretrained", "checkpoint", "rfp_backbone")


def extend_config(config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as MMDetection's `_base_` does, so `_delete_: true` replaces a section."""
    merged = Config({"model": dict(config)})
    try:
        merged.merge_from_dict({"model": dict(changes)})
    except (TypeError, KeyError) as error:
        raise PvdxError(f"mmdet: {error}") from None
    model: dict[str, Any] = merged.to_dict()["model"]
    return model


def build_detector(config: Mapping[str, Any], device: str = "cpu") -> FusionMaskRCNN:
    """With random weights."""
    if config.get("type") != FusionMaskRCNN.__name__:
        raise PvdxError("The MMDetection config's model must be of type FusionMaskRCNN.")
    for key, value in _entries(config):
        if key in _LOADING_KEYS or (key == "type" and not _is_building_block(value)):
            raise PvdxError(
                f"The MMDetection config has `{key}: {value}`. A model may name only pvdx's "
                "modules and MMDetection's necks, heads, losses, assigners, samplers, coders and "
                "anchor generators."
            )
    try:
        with DefaultScope.overwrite_default_scope("mmdet"):
            detector: FusionMaskRCNN = MODELS.build(ConfigDict(copy.deepcopy(config)))
    except (TypeError, ValueError, LookupError, AssertionError, AttributeError) as error:
        raise PvdxError(f"MMDetection cannot build this config: {error!r}") from None
    detector.to(device, memory_format=torch.channels_last)
    return detector


def _entries(value: object) -> Iterator[tuple[object, object]]:
    if isinstance(value, Mapping):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _entries(item)


def _is_building_block(name: object) -> bool:
    if not isinstance(name, str):
        return False
    found = [r.module_dict[name] for r in (MODELS, TASK_UTILS, LAYERS) if name in r.module_dict]
    known = bool(found) and all(block.__module__.startswith(_PACKAGES) for block in found)
    return known or name in _OPERATORS
