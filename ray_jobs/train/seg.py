"""`pvdx train seg`."""

import json
from typing import Any

from pydantic import field_validator

from pvdx.runs.session import Session
from pvdx.storage import Location
from ray_jobs.recipe import Workers
from ray_jobs.train.workers import on_workers
from seg.training.recipe import SegRecipe


class Recipe(SegRecipe):
    workers: Workers = Workers()

    @field_validator("mmdet", mode="before")
    @classmethod
    def _read_config_file(cls, value: object) -> Any:
        """Read here, so that the run records its contents and workers need no copy of it."""
        if not isinstance(value, str):
            return value
        from mmengine import Config

        try:
            with Location.of(value).reading() as file:
                model = Config.fromfile(file, import_custom_modules=False).to_dict()["model"]
            return json.loads(json.dumps(model))  # tuples become lists
        except Exception as error:  # a Python config may raise anything
            raise ValueError(f"cannot read a `model` from {value}: {error!r}") from None


def train(recipe: Recipe, session: Session) -> None:
    on_workers(_loop, recipe, session, recipe.workers)


def _loop(recipe: Recipe, session: Session) -> None:
    """Importing MMDetection takes seconds, and only the workers need it."""
    from seg.training.loop import train_segmenter

    train_segmenter(recipe, session)
