"""A trial: a short training run, scored on validation images at each rung."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from ray.tune import Trainable

from pvdx.errors import PvdxError
from pvdx.runs.session import Session
from ray_jobs.tune.plan import Recipe
from seg.training.recipe import SegRecipe

if TYPE_CHECKING:
    from seg.training.data import TrainingData
    from seg.training.trainer import Trainer


def objective(mask_loss: float, mean_ap: float, lambda1: float, lambda2: float) -> float:
    """J of Eq. 8."""
    return lambda1 * mask_loss + lambda2 * (1 - mean_ap)


class SegTrial(Trainable):
    """Tune reuses the actor, and with it the decoded images and the frozen backbones' features."""

    def setup(
        self, config: dict[str, Any], recipe: Recipe, session: Session, rungs: list[int]
    ) -> None:
        self._recipe, self._session, self._rungs = recipe, session, rungs
        self._loaded: tuple[object, TrainingData] | None = None
        self.reset_config(config)

    def __repr__(self) -> str:
        """The actor's name in the dashboard, where its class is one that Tune derives."""
        return "SegTrial"

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._changes = new_config["changes"]
        self._trainer: Trainer | None = None
        return True

    def step(self) -> dict[str, Any]:
        """A trial that raises is reported as failed, so that its actor lives on for the next."""
        failed = {"objective": math.nan, "step": 0, "done": True}
        try:
            return self._next_rung() or {**failed, "diverged": True}
        except Exception as error:
            explained = isinstance(error, PvdxError | OSError)
            return {**failed, "error": str(error) if explained else repr(error)}

    def _next_rung(self) -> dict[str, Any] | None:
        trainer = self._trainer = self._trainer or self._start()
        rung = next(rung for rung in self._rungs if rung > trainer.step)
        if any(not math.isfinite(losses["loss"]) for losses in trainer.steps(rung - trainer.step)):
            return None
        scores, search = trainer.validate(), self._recipe.search
        value = objective(scores.mask_loss, scores.map, search.mask_loss_weight, search.map_weight)
        return {"objective": value, "step": rung, **vars(scores)} if math.isfinite(value) else None

    def _start(self) -> "Trainer":
        from seg.training.trainer import Trainer

        # A loader process would take what it decoded away with it.
        proxy = {"steps": self._rungs[-1], "epochs": None, "loaders": 0}
        recipe = self._recipe.changed({**self._changes, **proxy})
        trainer = Trainer(recipe, self._data(recipe), self._session)
        trainer.remember_features()
        return trainer

    def _data(self, recipe: SegRecipe) -> "TrainingData":
        from seg.training.data import TrainingData

        reads = recipe.modalities, recipe.size, recipe.tile, recipe.clahe, recipe.cache_gb
        if not self._loaded or self._loaded[0] != reads:
            data = TrainingData(self._session.dataset, recipe)
            chosen = np.random.default_rng(0).permutation(len(data.val))
            data.val = [data.val[n] for n in sorted(chosen[: self._recipe.search.val_images])]
            self._loaded = reads, data
        return self._loaded[1]
