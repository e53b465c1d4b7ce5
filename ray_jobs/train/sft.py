"""`pvdx train sft`: the ablation that fine-tunes the same model on labels alone."""

from pvdx.runs.session import Session
from ray_jobs.train import rsft
from ray_jobs.train.rsft import Recipe


def train(recipe: Recipe, session: Session) -> None:
    rsft.train(recipe, session, reasons=False)
