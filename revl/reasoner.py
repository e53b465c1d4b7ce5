"""Diagnosis with the reasoning model: views, vote and rationale."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from pvdx.domain import Picture
from pvdx.errors import PvdxError
from pvdx.images.pose import posed
from pvdx.model_card import Calibration, ModelCard
from pvdx.models.calibration import calibrated
from pvdx.models.interfaces import Diagnosis, OnText, Prediction, ScreenedPicture
from pvdx.pretrained import pretrained
from pvdx.rationales.claims import LineCheck
from pvdx.rationales.evidence import Evidence
from pvdx.response import END, LAYOUT, STEPS, Slot, parse
from revl.engines.choice import EngineName, open_engine
from revl.engines.engine import Engine, Script
from revl.engines.writing import MAX_TOKENS, Draft, Logits, Sampling, Writer
from revl.families import read_family
from revl.grounding import load_screen, locate, measured
from revl.prompts import Prompt
from revl.screen import Screen
from revl.settings import Settings
from revl.views import VIEWS, in_full_image, view
from revl.vote import crops_wanted, vote

Decide = Literal["look", "reason"]

TEMPERATURE, TOP_P = 0.7, 0.9

_PICTURES_AT_ONCE = 64


@dataclass(frozen=True)
class ViewPrediction:
    """What one view shows."""

    label: str
    logits: Logits
    draft: str = ""


@dataclass(frozen=True)
class FreeAnswer:
    """A response written with no constraint on its form."""

    text: str
    label: str | None
    well_formed: bool


class Reasoner:
    """Safe to call from several threads, whose work the engine batches together."""

    def __init__(
        self,
        engine: Engine,
        decide: Decide | None = None,
        views: int | None = None,
        screen: Screen | None = None,
    ):
        self.engine, self.card, self.settings = engine, engine.codec.card, engine.codec.settings
        self.decide_by = decide or ("look" if self.settings.first_look else "reason")
        self.screen = screen
        """The one that it was trained with, which places evidence and refuses what is no PV."""
        self.views = views or self.settings.views
        self._writer, self._names = Writer(engine.codec), self.card.taxonomy.names
        if self.views not in (1, VIEWS):
            raise PvdxError(f"views must be 1 or {VIEWS}, not {views}.")
        if self.decide_by == "look" and not self.settings.first_look:
            raise PvdxError(
                "A model trained with method=paper has no first look: decide by reason."
            )
        if self.decide_by == "reason" and not self.settings.reasons:
            raise PvdxError("A model from `pvdx train sft` does not reason: decide by look.")

    @classmethod
    def load(
        cls,
        folder: Path,
        device: str = "cpu",
        engine: EngineName | None = None,
        decide: Decide | None = None,
        views: int | None = None,
        gpu_share: float = 0.6,
    ) -> Self:
        """`gpu_share` is the part of a card's memory that vLLM may take."""
        card = ModelCard.read(folder)
        return cls(
            open_engine(folder, card, device, engine, gpu_share),
            decide,
            views,
            load_screen(folder, device),
        )

    @classmethod
    def zero_shot(cls, card: ModelCard, device: str = "cpu") -> Self:
        """The base model of `card`, untrained and uncalibrated, on the same task and tile."""
        settings = Settings.of(card)
        if settings.preprocessing:  # it had a tower of its own, with another tile
            step = read_family(pretrained(card.base_model)).token_side
            side = step * math.ceil(settings.image_size / step)
            settings = settings.model_copy(update={"image_size": side, "preprocessing": None})
        blank = card.updated(
            calibration=Calibration(), scores={}, settings=settings.model_dump(mode="json")
        )
        return cls(open_engine(pretrained(card.base_model), blank, device), views=1)

    def check_health(self) -> None:
        self.engine.check_health()

    def decide(self, pictures: Sequence[Picture]) -> list[Prediction]:
        """Crops are seen only until the vote is settled. Probabilities are the full view's."""
        seen: list[list[ViewPrediction]] = [[] for _ in pictures]
        while wanted := [
            (number, len(results) + more)
            for number, results in enumerate(seen)
            for more in range(self._views_wanted(results))
        ]:
            results = self._see([(pictures[number], index) for number, index in wanted])
            for (number, _), result in zip(wanted, results, strict=True):
                seen[number].append(result)
        predictions = [self._prediction(results) for results in seen]
        if self.screen:
            new = {n: p for n, p in enumerate(pictures) if not isinstance(p, ScreenedPicture)}
            for number, screened in zip(new, self.screen.decide([*new.values()]), strict=True):
                changes = {"unjudged": screened.unjudged}
                predictions[number] = predictions[number].model_copy(update=changes)
        return predictions

    def view_logits(self, pictures: Sequence[Picture], views: int = VIEWS) -> NDArray[np.float64]:
        """Uncalibrated, as pictures x views x classes. Each view's argmax is its class.

        They are the first look's, or with `decide="reason"` those at the class that the view
        reasons its way to.
        """
        results = self._see([(p, index) for p in pictures for index in range(views)], weigh=True)
        return np.array([result.logits for result in results]).reshape(-1, views, len(self._names))

    def explain(
        self,
        pictures: Sequence[Picture],
        predictions: Sequence[Prediction],
        on_text: OnText | None = None,
    ) -> list[Diagnosis]:
        """One rationale each, seeded by its image. `on_text` gets it line by line."""
        located = locate(self.screen, pictures, [prediction.label for prediction in predictions])
        cases = enumerate(zip(pictures, predictions, located, strict=True))
        return self.engine.run([self._explain(number, *case, on_text) for number, case in cases])

    def answers(self, pictures: Sequence[Picture]) -> list[FreeAnswer]:
        """Greedy responses to the full views, to see whether the model keeps the form unaided."""
        scripts = [
            self._writer.roll_out(self._prompt(picture, 0), Sampling(), MAX_TOKENS)
            for picture in pictures
        ]
        answers = []
        for rollout in self.engine.run(scripts):
            parsed = parse(rollout.text, self.card.taxonomy)
            answers.append(FreeAnswer(rollout.text, parsed.label, parsed.response() is not None))
        return answers

    def _prompt(self, picture: Picture, index: int) -> Prompt:
        _, picture = posed(picture, self.settings.pose_flips)
        return self.engine.codec.prompt(view(picture, index, self.settings.crop))

    def _views_wanted(self, results: Sequence[ViewPrediction]) -> int:
        if self.views == 1:
            return 1 - len(results)
        if not results:  # no vote is settled by fewer crops than a majority
            return 1 + crops_wanted("", (), "")
        full, *crops = (result.label for result in results)
        return crops_wanted(full, tuple(crops), self.card.taxonomy.clean or "")

    def _see(
        self, views: Sequence[tuple[Picture, int]], weigh: bool = False
    ) -> list[ViewPrediction]:
        size, results = _PICTURES_AT_ONCE * VIEWS, []
        for start in range(0, len(views), size):
            prompts = (self._prompt(*each) for each in views[start : start + size])
            results += self.engine.run([self._predict_view(prompt, weigh) for prompt in prompts])
        return results

    def _predict_view(self, prompt: Prompt, weigh: bool) -> Script[ViewPrediction]:
        draft, look = Draft(prompt), None
        if self.settings.first_look:
            look = yield from self._writer.look(prompt)
            if self.decide_by == "look":
                return ViewPrediction(self._names[look.argmax()], look)
            draft.tokens = (self.engine.codec.looks[look.argmax()],)
        reasoned = yield from self._writer.reason(draft)
        # Once the reasoning has named a class its logits are nearly one-hot: no use as confidence.
        logits = reasoned if weigh or look is None else look
        return ViewPrediction(self._names[reasoned.argmax()], logits, draft.text)

    def _prediction(self, results: Sequence[ViewPrediction]) -> Prediction:
        taxonomy = self.card.taxonomy
        labels = [result.label for result in results]
        unseen = labels[:1] * (self.views - len(labels))  # the vote is settled whatever they say
        label = vote(labels[0], labels[1:] + unseen, taxonomy.clean or "")
        winner = labels.index(label) if self.decide_by == "reason" else 0
        probabilities = calibrated(self.card, results[0].logits)
        return Prediction(
            label=label, probabilities=probabilities, view=winner, draft=results[winner].draft
        )

    def _explain(
        self,
        number: int,
        picture: Picture,
        prediction: Prediction,
        evidence: Evidence | None,
        on_text: OnText | None,
    ) -> Script[Diagnosis]:
        """A line is shown only if it holds for this picture and class. Else it is replaced."""
        settings, label, lines = self.settings, prediction.label, dict[str, str]()
        check = LineCheck(
            self.card.taxonomy, label, measured(picture, evidence), settings.free_text
        )
        pose, seen = posed(picture, settings.pose_flips)

        def show(slot: Slot, line: str) -> None:
            if slot.kind == "text":
                line = check(
                    slot.field, in_full_image(line, seen, prediction.view, settings.crop, pose)
                )
            lines[slot.field] = line
            if on_text:
                on_text(number, f"{slot.lead} {line}{END if slot is LAYOUT[-1] else ''}")

        reached, imposed = label, True
        if settings.reasons:
            reached, imposed = yield from self._write(
                self._prompt(picture, prediction.view), prediction, show
            )
        else:
            lines = {field: check(field, "") for field in ("evidence", "cause", "action")}
        height, width = picture.pixels.shape[:2]
        return Diagnosis(
            label=label,
            steps=tuple(lines[slot.field] for slot in LAYOUT[: STEPS * settings.reasons]),
            evidence=lines["evidence"],
            evidence_box=evidence.box_px((height, width)) if evidence else None,
            cause=lines["cause"],
            action=lines["action"],
            doubted_as=None if reached == label else reached,
            imposed=imposed,
        )

    def _write(
        self, prompt: Prompt, prediction: Prediction, show: Callable[[Slot, str], None]
    ) -> Script[tuple[str, bool]]:
        """Returns the class that the reasoning reached, and whether the final one was imposed."""
        sampling = Sampling(TEMPERATURE, TOP_P, seed=int(prompt.digest[:12], 16))
        draft, writer, label = Draft(prompt, sampling, show), self._writer, prediction.label
        own = given = self._names.index(label)
        if self.settings.first_look:
            own = int((yield from writer.look(prompt)).argmax())
            draft.tokens = (self.engine.codec.looks[own if prediction.draft else given],)
        reached = label
        if prediction.draft:
            writer.resume(draft, prediction.draft)
        else:
            reached = self._names[(yield from writer.reason(draft)).argmax()]
        yield from writer.conclude(draft, label, prediction.probabilities)
        return reached, reached != label or (own != given and not prediction.draft)
