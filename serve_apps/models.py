"""From model folders to an `Inspector`."""

from collections.abc import Callable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from pvdx.errors import PvdxError
from pvdx.inspection.models import Reasoner, Screen, Segmenter
from pvdx.inspection.pipeline import Inspector
from pvdx.inspection.shots import Settings
from pvdx.model_card import ModelCard, find_model
from pvdx.storage import Location
from revl.cascade import Cascade
from seg.registration import register

Model = Screen | Reasoner | Segmenter
Folder = str | Path | Location
Engine = Literal["transformers", "vllm"]
Decide = Literal["look", "reason"]


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def load_model(
    folder: Folder,
    device: str | None = None,
    engine: Engine | None = None,
    decide: Decide | None = None,
    views: int | None = None,
    gpu_share: float = 0.6,
) -> Model:
    """The last four apply to a reasoning model. Nothing imports torch before this is called."""
    device = device or best_device()
    with find_model(folder).reading() as local:
        match ModelCard.read(local).kind:
            case "screen":
                import revl.screen

                return revl.screen.Screen.load(local, device)
            case "reasoning":
                import revl.reasoner

                return revl.reasoner.Reasoner.load(local, device, engine, decide, views, gpu_share)
            case "segmentation":
                import seg.segmenter

                return seg.segmenter.Segmenter.load(local, device)


def read_cards(runs: Sequence[Folder]) -> dict[Location, ModelCard]:
    """Each run's model folder and card, classifiers first. Refuses models that would compete."""
    cards = {folder: ModelCard.read(folder) for folder in map(find_model, runs)}
    for (first, a), (second, b) in combinations(cards.items(), 2):
        if a.kind == b.kind and _share_work(a, b):
            raise PvdxError(
                f"{first} and {second} are both {a.kind} models for the same images. "
                "Give one of them, or compare the two with `pvdx evaluate`."
            )
    order = ("screen", "reasoning", "segmentation")
    return dict(sorted(cards.items(), key=lambda item: order.index(item[1].kind)))


def build_inspector(
    folders: Sequence[Folder],
    load: Callable[[Location], Any] = load_model,
    reason_all: bool = False,
    settings: Settings | None = None,
) -> Inspector:
    """A screen and a reasoning model for the same images become a cascade.

    `load` gets each model folder, and may return a proxy with the model's card and methods.
    """
    cards = read_cards(folders)
    screens, reasoners, segmenters = (
        [folder for folder, card in cards.items() if card.kind == kind]
        for kind in ("screen", "reasoning", "segmentation")
    )
    pairs: list[tuple[Location | None, Location | None]] = []
    for screen in screens:
        partner = next((r for r in reasoners if _share_work(cards[screen], cards[r])), None)
        pairs.append((screen, partner))
        reasoners = [reasoner for reasoner in reasoners if reasoner != partner]
    pairs += [(None, reasoner) for reasoner in reasoners]
    cascades = [
        Cascade(
            load(screen) if screen else None,
            load(reasoner) if reasoner else None,
            [folder for folder in (screen, reasoner) if folder],
            reason_all,
        )
        for screen, reasoner in pairs
    ]
    return Inspector(
        cascades, [load(folder) for folder in segmenters], register, settings or Settings()
    )


def _share_work(a: ModelCard, b: ModelCard) -> bool:
    return a.unit == b.unit and bool(set(a.modalities) & set(b.modalities))
