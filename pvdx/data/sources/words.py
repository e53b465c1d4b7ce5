"""The words by which people name splits, modalities and the absence of defects."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pvdx.domain import SPLITS, Modality, Split
from pvdx.taxonomy import label_key

_SPLITS: dict[str, tuple[Split, ...]] = {
    **dict.fromkeys(("train", "training"), ("train",)),
    **dict.fromkeys(("val", "valid", "validation", "dev"), ("val",)),
    **dict.fromkeys(("test", "testing", "holdout"), ("test",)),
    "trainval": ("train", "val"),
}
_MODALITIES: dict[str, Modality] = {
    **dict.fromkeys(("el", "electroluminescence"), "el"),
    **dict.fromkeys(("ir", "thermal", "infrared", "thermography"), "ir"),
    **dict.fromkeys(("rgb", "visible", "visual"), "rgb"),
}
_PLAIN = {"images", "image", "imgs", "img", "jpegimages", "pictures", "photos", "data", "dataset"}
_PADDING = _PLAIN | {"set", "split", "instances", "annotations", "labels", "coco", "path", "file"}
_NEGATIVE = re.compile(
    r"(clean|normal|good|ok|okay|healthy|intact|functional|nominal|negative|none|background|pass)"
    r"((panel|cell|module)s?)?"
    r"|(no|non|not|un)(anomaly|anomalies|anomalous|defects?|defective|faults?|faulty|damaged?)"
    r"|(defect|anomaly|fault)free"
)


def split_named(name: str) -> tuple[Split, ...] | None:
    """What a name such as `valid`, `train2017` or `instances_test` allows; not `flash_test`."""
    return _SPLITS.get(_core(name))


def split_of(path: str) -> tuple[Split, ...]:
    """By the folders that a file lies in."""
    return next(filter(None, map(split_named, path.split("/")[:-1])), SPLITS)


def modality_named(name: str) -> Modality | None:
    return _MODALITIES.get(_core(name))


def modality_of(path: str) -> Modality | None:
    return next(filter(None, map(modality_named, path.split("/")[:-1])), None)


def modality_mentioned(name: str) -> Modality | None:
    """The one modality that a longer name, such as `roof-thermal-2024`, speaks of."""
    found = {_MODALITIES[word] for word in _words(name) if word in _MODALITIES}
    return found.pop() if len(found) == 1 else None


def class_folders(path: str) -> list[str]:
    """The folders of a file that could name its class."""
    return [
        name
        for name in path.split("/")[:-1]
        if not (split_named(name) or modality_named(name) or label_key(name) in _PLAIN)
    ]


@lru_cache(4096)
def is_negative(label: str) -> bool:
    return bool(_NEGATIVE.fullmatch(label_key(label).lstrip("0123456789")))


def negatives(labels: Iterable[str]) -> list[str]:
    """Those that mean no defect. `no_crack` does only when `crack` is the one other class."""
    keys = {label: label_key(label) for label in labels}
    if len(keys) == 2:
        for label, key in keys.items():
            if any(
                key == no + other for other in keys.values() for no in ("no", "non", "not", "un")
            ):
                return [label]
    return list(filter(is_negative, keys))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.casefold())


@lru_cache(4096)
def _core(name: str) -> str:
    return "".join(word for word in _words(name) if word not in _PADDING)
