"""What a search runs: the recipe to improve, its short proxy, and the space around it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from pvdx.domain import Modality
from pvdx.errors import PvdxError
from pvdx.schema import Strict
from ray_jobs.recipe import Workers, merge
from ray_jobs.train import seg
from tune_spaces.files import with_domains
from tune_spaces.space import Space

REDUCTION = 3
"""ASHA lets a third of the trials at each rung go on, for three times as long."""
_MIN_EARLY_RUNG, _MAX_USUAL_STEPS = 50, 2000
_NOT_SEARCHED = ("steps", "epochs", "usual_steps", "workers", "loaders", "search")


class Search(Strict):
    steps: int | None = Field(None, ge=1)
    """Of a whole trial. None is a fifth of the recipe's run, and at most 2,000."""
    val_images: int = Field(96, ge=1)
    mask_loss_weight: float = Field(0.5, ge=0)
    map_weight: float = Field(1, ge=0)
    """The two lambdas of Eq. 8."""
    workers: Workers = Workers()
    """What one trial holds. Without a `count`, as many run as fit, up to 8."""


class Recipe(seg.Recipe):
    search: Search = Search()

    @model_validator(mode="before")
    @classmethod
    def _share_gpus(cls, values: Any) -> Any:
        """A recipe that trains on GPUs gives each trial half of one."""
        if isinstance(workers := values.get("workers"), dict) and workers.get("gpus"):
            half = {"gpus": 0.5, "accelerator": workers.get("accelerator")}
            return merge({"search": {"workers": half}}, values)
        return values

    def changed(self, changes: Mapping[str, Any], source: str = "The search") -> seg.Recipe:
        values = merge(self.model_dump(mode="json", exclude={"search"}), changes)
        return seg.Recipe.parse(values, source)

    def rungs(self, train_images: int) -> list[int]:
        """The steps at which a trial is scored; the last is its length."""
        steps = self.search.steps or min(math.ceil(self.length(train_images) / 5), _MAX_USUAL_STEPS)
        early = steps >= _MIN_EARLY_RUNG * REDUCTION**2
        first = math.ceil(steps / REDUCTION ** (2 if early else 1))
        return sorted({first, min(first * REDUCTION, steps), steps})


def space_for(
    recipe: Recipe, written: dict[str, Any], source: str, modalities: Sequence[Modality]
) -> Space:
    """Refuses now what would otherwise fail in some later trial."""
    if fixed := [key for key in _NOT_SEARCHED if key in written]:
        raise PvdxError(f"{source}: {fixed[0]} cannot be searched; all trials run alike.")
    spec = with_domains(written, source)
    if isinstance(model := spec.get("model"), dict) and isinstance(model.get("log_prior"), dict):
        absent = {"el", "ir", "rgb"} - (set(modalities) if len(modalities) > 1 else set())
        model["log_prior"] = {m: d for m, d in model["log_prior"].items() if m not in absent}
    try:
        space = Space(spec)
    except ValueError as error:
        raise PvdxError(f"{source}: {error}") from None
    for share in np.linspace(0, 1, 33):
        recipe.changed(space.decode(np.full(space.cube.size, share)), source)
    return space


def untuned(recipe: Recipe, space: Space) -> dict[str, Any]:
    """The recipe's own value for each key of the space."""

    def pick(spec: Any, values: Any) -> Any:
        if isinstance(spec, dict) and isinstance(values, dict):
            return {key: pick(spec[key], values[key]) for key in spec if key in values}
        return values

    neutral = {"log_prior": dict.fromkeys(("el", "ir", "rgb"), 0.0)}
    return dict(pick(space.spec, merge({"model": neutral}, recipe.model_dump(mode="json"))))
