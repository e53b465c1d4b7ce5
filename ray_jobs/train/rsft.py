"""`pvdx train rsft`: fine-tune the reasoning model on whole rationales."""

from functools import partial

from pydantic import field_validator

from pvdx.runs.session import Session
from ray_jobs.recipe import Workers
from ray_jobs.train.workers import on_workers
from revl.sft.recipe import SftRecipe


class Recipe(SftRecipe):
    workers: Workers = Workers()

    @field_validator("workers")
    @classmethod
    def _two_cores_for_a_lone_worker(cls, workers: Workers) -> Workers:
        is_open = workers.count == 1 and "cpus" not in workers.model_fields_set
        return workers.model_copy(update={"cpus": 2}) if is_open else workers


def train(recipe: Recipe, session: Session, reasons: bool = True) -> None:
    on_workers(partial(_loop, reasons=reasons), recipe, session, recipe.workers)


def _loop(recipe: Recipe, session: Session, reasons: bool) -> None:
    """Importing transformers takes seconds, and only the workers need it."""
    from revl.sft.loop import fit

    fit(recipe, session, reasons)
