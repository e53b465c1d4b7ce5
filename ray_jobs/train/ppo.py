"""`pvdx train ppo`: the second phase of 2PRE, on images and with a critic."""

from pvdx.runs.session import Session
from ray_jobs.recipe import Workers
from ray_jobs.rl.job import Placement, train_on_roles
from revl.rl.recipe import PpoRecipe


class Recipe(PpoRecipe, Placement):
    critic: Workers = Workers()


def train(recipe: Recipe, session: Session) -> None:
    train_on_roles(recipe, recipe, session)
