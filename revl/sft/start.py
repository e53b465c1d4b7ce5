"""What the language model's training starts from: a base model or an earlier run, and a screen."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pvdx import rationales
from pvdx.model_card import ModelCard
from pvdx.pretrained import pretrained
from pvdx.runs.session import Session
from pvdx.storage import Location
from revl.families import read_family
from revl.screen import Screen
from revl.screen.export import spread_over
from revl.settings import Settings
from revl.sft.recipe import SftRecipe
from revl.sft.tower import can_be_tower, write_with_tower
from revl.sft.vision import trained_screen

_SCALING_IMAGES = 32


@dataclass(frozen=True)
class StartingPoint:
    folder: Path
    card: ModelCard
    screen: Screen | None
    screen_folder: Location | None
    screen_is_tower: bool


@contextmanager
def starting_point(recipe: SftRecipe, session: Session, reasons: bool) -> Iterator[StartingPoint]:
    dataset = session.dataset
    settings: dict[str, Any] = recipe.settings(reasons).model_dump(mode="json")
    settings["free_text"] = rationales.has_free_text(dataset)
    with ExitStack() as stack:
        if session.start_from:
            earlier = ModelCard.read(session.start_from)
            kept = Settings.of(earlier).model_dump(mode="json")
            settings |= {name: kept[name] for name in ("image_size", "preprocessing")}
            name, folder = earlier.base_model, stack.enter_context(session.start_from.reading())
        else:
            name, folder = recipe.model, pretrained(recipe.model)
        read_family(folder)  # a wrong model is refused before the screen is trained

        screen, is_tower = None, False
        if screen_folder := trained_screen(recipe, session):
            screen = Screen.load(stack.enter_context(screen_folder.reading()), session.device)
            settings["pose_flips"] = screen.card.settings.get("pose_flips")
            keeps_tower = session.start_from or recipe.image_size or recipe.tower_layers
            if is_tower := not keeps_tower and can_be_tower(screen, folder):
                base, folder = folder, Path(stack.enter_context(TemporaryDirectory()))
                some = spread_over(dataset.samples("train"), _SCALING_IMAGES)
                write_with_tower(base, screen, some, folder)
                preprocessing = screen.settings.preprocessing.model_dump(mode="json")
                settings |= {"image_size": screen.settings.height, "preprocessing": preprocessing}
        card = session.card("reasoning", name, settings=settings)
        yield StartingPoint(folder, card, screen, screen_folder, is_tower)
