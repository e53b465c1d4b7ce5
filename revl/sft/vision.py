"""The first stage of SFT and RSFT: learning to see, without the language model.

A screen is trained on the same data. It says where the evidence lies in images that have only a
class, and for a SmolVLM it also becomes the vision tower.
"""

from dataclasses import replace

from pvdx.errors import PvdxError
from pvdx.model_card import CARD, ModelCard, find_model
from pvdx.runs.pinning import version_of
from pvdx.runs.session import Session, StepReport
from pvdx.storage import Location
from revl.screen.training import train_screen
from revl.sft.recipe import SftRecipe
from train_core.ranks import summed

_TRIAL_STEPS, _REPORT_EVERY = 100, 10


def trained_screen(recipe: SftRecipe, session: Session) -> Location | None:
    """The model folder of the run's screen, which is trained here unless it is given or done."""
    if isinstance(recipe.screen, str):
        card = ModelCard.read(given := find_model(recipe.screen))
        if (card.kind, card.dataset_fingerprint) != ("screen", session.dataset.info.fingerprint):
            raise PvdxError(f"screen={recipe.screen} is not a screen trained on this dataset.")
        return given
    if not (settings := recipe.screen):
        return None
    version = version_of(settings.model_dump(mode="json"), session.dataset.info.fingerprint)
    out = session.out / "screen" / version
    if recipe.steps and recipe.steps < _TRIAL_STEPS and not settings.steps:
        settings = settings.model_copy(update={"steps": recipe.steps})

    def report(screen: StepReport) -> None:
        """As step 0, since the run's own steps are the language model's."""
        if session.on_report and screen.step % _REPORT_EVERY == 0:
            metrics = {"step": screen.step, "steps": screen.total, **screen.metrics}
            session.on_report(StepReport(0, 1, {f"screen_{k}": v for k, v in metrics.items()}))

    if summed([(out / "model" / CARD).is_file()])[0] < session.world_size:
        train_screen(
            settings, replace(session, out=out, version=version, start_from=None, on_report=report)
        )
        summed([0])  # the others wait for rank 0 to write it
    return out / "model"
