"""Rationales written by a larger model behind an OpenAI-compatible endpoint."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from urllib.parse import urlsplit

import openai

from pvdx.data.dataset import Sample
from pvdx.errors import PvdxError
from pvdx.pages import image_uri
from pvdx.rationales.composer import describe
from pvdx.rationales.filters import Rejection, screened
from pvdx.rationales.measure import measure
from pvdx.rationales.rationale import Rationale
from pvdx.response import Response
from pvdx.taxonomy import Taxonomy

TEMPERATURE, TOP_P = 0.7, 0.95
KEY_VARIABLES = ("PVDX_TEACHER_KEY", "OPENAI_API_KEY")
ATTEMPTS = 3
"""Answers asked for, for one image, before the filters' rejection stands."""

_RETRIES, _TIMEOUT_S, _IMAGE_SIDE = 5, 180, 672
_CAMERAS = {"el": "electroluminescence", "ir": "thermal", "rgb": "visible-light"}
_FORM = Response(
    observation="(what damage, if any, is visible, and where)",
    comparison="(which known pattern it resembles)",
    causes="(the likely causes, weighed)",
    label="(class)",
    probabilities={"(class)": 0.9, "(second)": 0.06, "(third)": 0.04},
    prevalence="(how common the class is, in words)",
    mechanism="(the physical mechanism)",
    evidence="(what is visible)",
    cause="(the root cause)",
    action="(what to do)",
).render()
_INSTRUCTIONS = f"""\
You write worked examples for inspectors of solar modules. You get an image, its true class and \
notes. Reason from what is visible, as someone who has only the image would: never mention the \
notes, or that you know the class. Name places in plain words, such as "at the top left". State \
no sizes, temperatures or rates in numbers. Fill every line with one short sentence, never N/A. \
Use the classes listed, your own percentages, and exactly this form:

{_FORM}"""


class BadRequestError(PvdxError):
    """The endpoint will not take one request, whatever it may do with others."""


@dataclass(frozen=True)
class Lesson:
    """`rationale` is None when every attempt was rejected."""

    rationale: Rationale | None
    rejections: tuple[Rejection, ...]


class Teacher:
    """Safe to call from several threads. The key is read from the environment alone."""

    def __init__(self, url: str, model: str | None = None) -> None:
        self._url = _checked(url)
        self._key = next(filter(None, map(os.environ.get, KEY_VARIABLES)), "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PvdxError("The teacher's key holds a character that no key has. Set it again.")
        self._client = openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=_RETRIES, timeout=_TIMEOUT_S
        )
        self.model = model or self._only_model()

    def teach(self, sample: Sample, taxonomy: Taxonomy) -> Lesson:
        defect, picture = taxonomy[sample.label], sample.picture()
        is_clean = defect.name == taxonomy.clean
        seen = measure(sample, is_clean)
        notes = {
            "Image": _CAMERAS[picture.modality],
            "Classes": ", ".join(taxonomy.names),
            "True class": defect.name,
            "Measured": describe(seen, is_clean, Random(0))[0],
            "Usual appearance": "; ".join(defect.appearance),
            "Uncertain mechanism" if defect.mechanism_uncertain else "Mechanism": "; ".join(
                defect.mechanism
            ),
            "How common": defect.prevalence,
            "Action": "".join(defect.action[:1]),
        }
        question = "\n".join(f"{name}: {note}" for name, note in notes.items() if note)
        image = image_uri(picture.pixels, _IMAGE_SIDE)
        rejections: list[Rejection] = []
        for _ in range(ATTEMPTS):
            outcome = screened(self._ask(question, image), defect.name, taxonomy)
            if isinstance(outcome, Response):
                return Lesson(Rationale(outcome, seen.mark, self.model), tuple(rejections))
            rejections.append(outcome)
        return Lesson(None, tuple(rejections))

    def _ask(self, question: str, image: str) -> str:
        with self._explained():
            completion = self._client.chat.completions.create(
                model=self.model,
                temperature=TEMPERATURE,
                top_p=TOP_P,
                messages=[
                    {"role": "system", "content": _INSTRUCTIONS},
                    {
                        "role": "user",
                        "content": [
                            {"type": "image_url", "image_url": {"url": image}},
                            {"type": "text", "text": question},
                        ],
                    },
                ],
            )
            # A safety filter leaves the choices, or their messages, empty.
            messages = [choice.message for choice in completion.choices or () if choice.message]
            return self._redacted("".join(message.content or "" for message in messages[:1]))

    def _only_model(self) -> str:
        with self._explained():
            names = [model.id for model in self._client.with_options(max_retries=1).models.list()]
        if len(names) != 1:
            raise PvdxError(f"Choose a teacher with --model, such as: {', '.join(names[:8])}.")
        return names[0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            fix = f"Set {KEY_VARIABLES[0]}." if error.status_code in (401, 403) else "Run again."
            if error.status_code in (400, 404):
                fix = "Check the URL, which usually ends in /v1, and that --model takes images."
            said = " ".join(self._redacted(error.message).split())[:300]
            kind = BadRequestError if error.status_code == 400 else PvdxError
            raise kind(f"The teacher at {self._url} refused: {said}\n{fix}") from None
        except openai.APIConnectionError:
            raise PvdxError(f"The teacher at {self._url} does not answer. Check the URL.") from None
        except (openai.APIError, AttributeError, TypeError, ValueError):
            # The client hands back whatever the server sent, without checking its shape.
            raise PvdxError(f"{self._url} is not an OpenAI-compatible endpoint.") from None

    def _redacted(self, text: str) -> str:
        """Servers quote a wrong key back. A very short one, such as `x`, is a placeholder."""
        return text.replace(self._key, "[key]") if len(self._key) > 5 else text


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http = False
    if not is_http:
        raise PvdxError("--teacher must be a URL, such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise PvdxError(f"Give the teacher's key in {KEY_VARIABLES[0]}, not in the URL.")
    return url
