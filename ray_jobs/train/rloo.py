"""`pvdx train rloo`: the first phase of 2PRE, on text scenarios."""

from pvdx.runs.session import Session
from ray_jobs.rl.job import Placement, train_on_roles
from revl.rl.recipe import RlooRecipe


class Recipe(RlooRecipe, Placement):
    pass


def train(recipe: Recipe, session: Session) -> None:
    train_on_roles(recipe, recipe, session)
