"""The HawkFish optimiser, its Ray Tune searcher, the peers it is compared with, and spaces."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tune_spaces.searcher import HawkFishSearch

__all__ = ["HawkFishSearch"]


def __getattr__(name: str) -> object:
    """Only the searcher needs Ray, so `tune_spaces.optimisers` imports without it."""
    if name != "HawkFishSearch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tune_spaces.searcher import HawkFishSearch

    return HawkFishSearch
