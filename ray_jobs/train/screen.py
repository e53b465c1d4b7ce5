"""`pvdx train screen`."""

from pvdx.runs.session import Session
from ray_jobs.recipe import Workers
from ray_jobs.train.workers import on_workers
from revl.screen.training import ScreenRecipe, train_screen


class Recipe(ScreenRecipe):
    workers: Workers = Workers()


def train(recipe: Recipe, session: Session) -> None:
    on_workers(train_screen, recipe, session, recipe.workers)
