"""`pvdx train rsft`: fine-tune the reasoning model on whole rationales."""

from functools import partial

from pvdx.runs.session import Session
from ray_jobs.recipe import Workers
from ray_jobs.train.workers import on_workers
from revl.sft.loop import fit
from revl.sft.recipe import SftRecipe


class Recipe(SftRecipe):
    workers: Workers = Workers()


def train(recipe: Recipe, session: Session, reasons: bool = True) -> None:
    on_workers(partial(fit, reasons=reasons), recipe, session, recipe.workers)
