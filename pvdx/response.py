"""The reasoning model's `<think>` and `<answer>` text: its layout, rendering and parsing."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pvdx.taxonomy import Taxonomy

STEPS = 7
CLASS_STEP = 4
MAX_CHARACTERS = 20_000
"""Text past this is not parsed."""

Kind = Literal["schema", "text", "label", "percentages"]
"""Fixed text; a free line; one class name; a line that code inserts."""


@dataclass(frozen=True)
class Slot:
    """One line of a response: `lead`, a space, and the value of `field`."""

    lead: str
    field: str
    kind: Kind = "text"


LAYOUT = (
    Slot("<think>\n1.", "observation"),
    Slot("\n2.", "comparison"),
    Slot("\n3.", "causes"),
    Slot("\n4. So:", "label", "label"),
    Slot("\n5.", "probabilities", "percentages"),
    Slot("\n6.", "prevalence"),
    Slot("\n7.", "mechanism"),
    Slot("\n</think>\n<answer>\nClass:", "label", "label"),
    Slot("\nProbabilities:", "probabilities", "percentages"),
    Slot("\nEvidence:", "evidence"),
    Slot("\nCause:", "cause"),
    Slot("\nAction:", "action"),
)
END = "\n</answer>"


@dataclass(frozen=True)
class Piece:
    """A slot's value carries its leading space, so pieces can be tokenised one by one."""

    kind: Kind
    text: str


def percentages(probabilities: Mapping[str, float]) -> str:
    """The three likeliest classes, as in `crack 90%, clean 7%, finger 3%`; never above 100%."""
    top = sorted(probabilities.items(), key=lambda item: -item[1])[:3]
    shares = [round(100 * probability) for _, probability in top]
    if sum(shares) == 101:
        shares[shares.count(shares[0]) - 1] -= 1  # the last of the leaders keeps the order
    return ", ".join(f"{name} {share}%" for (name, _), share in zip(top, shares, strict=True))


@dataclass(frozen=True)
class Response:
    observation: str
    comparison: str
    causes: str
    label: str
    probabilities: Mapping[str, float]
    prevalence: str
    mechanism: str
    evidence: str
    cause: str
    action: str

    def pieces(self) -> list[Piece]:
        pieces = []
        for slot in LAYOUT:
            value = getattr(self, slot.field)
            line = percentages(value) if slot.kind == "percentages" else value
            pieces += [Piece("schema", slot.lead), Piece(slot.kind, " " + " ".join(line.split()))]
        return [*pieces, Piece("schema", END)]

    def render(self) -> str:
        return "".join(piece.text for piece in self.pieces())


@dataclass(frozen=True)
class Parsed:
    """Whatever a text holds of a response. What is missing is empty."""

    tagged: bool
    """One closed `<think>`, then one closed `<answer>`."""
    steps: Mapping[int, str]
    """The text after each step's first marker, by number. A bare marker gives ''."""
    concluded: tuple[str, ...]
    """The classes that step 4 names."""
    labels: tuple[str, ...]
    """The classes that the answer's class lines name. A usable answer names exactly one."""
    probabilities: Mapping[str, float]
    """As written in the answer, so they need not be valid."""
    evidence: str
    cause: str
    action: str

    @property
    def label(self) -> str | None:
        return self.labels[0] if len(self.labels) == 1 else None

    def response(self) -> Response | None:
        """The response, if every part of it is there."""
        steps = [self.steps.get(number, "") for number in range(1, STEPS + 1)]
        answer = (self.evidence, self.cause, self.action)
        if not (self.tagged and self.label and self.probabilities and all((*steps, *answer))):
            return None
        observation, comparison, causes, _, _, prevalence, mechanism = steps
        return Response(
            observation, comparison, causes, self.label, self.probabilities, prevalence, mechanism,
            *answer,
        )  # fmt: skip


_TAG = re.compile(r"</?(?:think|answer)>", re.IGNORECASE)
_BULLET = r"^[ \t*#-]{0,8}"
_STEP = re.compile(
    rf"{_BULLET}([1-7])[.):](?!\d)|\bstep ?([1-7])\b[.):]?", re.IGNORECASE | re.MULTILINE
)
_FIELD = re.compile(
    rf"{_BULLET}(?:[a-z]{{1,12}} )?(class|probabilities|evidence|cause|action)\**:",
    re.IGNORECASE | re.MULTILINE,
)
_PERCENT = re.compile(r"(?<![\d.])(\d{1,6}(?:\.\d{1,6})?) ?%")
_LAST_IN_ITEM = re.compile(_PERCENT.pattern + r"(?=[,;.)]|$)")


def parse(text: str, taxonomy: Taxonomy) -> Parsed:
    """Read any text, however cut short or malformed. Never raises."""
    text = text[:MAX_CHARACTERS]
    tags = [tag.lower() for tag in _TAG.findall(text)]
    blocks = list(zip(tags, _TAG.split(text)[1:], strict=True))
    think, answer = (
        "\n".join(block for tag, block in blocks if tag == name) for name in ("<think>", "<answer>")
    )
    steps = {int(number): line for number, line in reversed(_sections(_STEP, think))}
    lines = _sections(_FIELD, answer)
    fields = dict(reversed(lines))
    shares = fields.get("probabilities", "")
    # With no class line, whatever opens the answer stands for one.
    named = [line for name, line in lines if name == "class"] or _FIELD.split(answer)[:1]
    return Parsed(
        tagged=tags == ["<think>", "</think>", "<answer>", "</answer>"],
        steps=dict(sorted(steps.items())),
        concluded=classes_named(steps.get(CLASS_STEP, ""), taxonomy),
        labels=classes_named(" ".join(named), taxonomy),
        probabilities=_probabilities(shares, _LAST_IN_ITEM, taxonomy)
        or _probabilities(shares, _PERCENT, taxonomy),
        evidence=fields.get("evidence", ""),
        cause=fields.get("cause", ""),
        action=fields.get("action", ""),
    )


def classes_named(text: str, taxonomy: Taxonomy) -> tuple[str, ...]:
    """The classes in `text`, by name or alias. The longest wins: `no crack` is not `crack`."""
    names = (word for defect in taxonomy.classes for word in (defect.name, *defect.aliases))
    longest = 1 + max(len(_words(name)) for name in names)
    words, start, found = _words(text), 0, []
    while start < len(words):
        for end in range(min(start + longest, len(words)), start, -1):
            if defect := taxonomy.find("".join(words[start:end])):
                found.append(defect.name)
                break
        start = end
    return tuple(dict.fromkeys(found))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text))


def _sections(marker: re.Pattern[str], text: str) -> list[tuple[str, str]]:
    """Each marker's name, and the text up to the next marker as one line."""
    found = list(marker.finditer(text))
    ends = [match.start() for match in found[1:]] + [len(text)]
    return [
        ("".join(match.groups("")).lower(), " ".join(text[match.end() : end].split()).strip("* "))
        for match, end in zip(found, ends, strict=False)
    ]


def _probabilities(line: str, percent: re.Pattern[str], taxonomy: Taxonomy) -> dict[str, float]:
    """Reads `crack 90%, clean 10%` and `90% crack, 10% clean`. A name may hold a percentage."""
    parts = percent.split(line)
    names = parts[0::2] if _words(parts[0]) else parts[2::2]
    written: dict[str, float] = {}
    for name, share in zip(names, parts[1::2], strict=False):
        if len(named := classes_named(name, taxonomy)) == 1:
            written[named[0]] = written.get(named[0], 0) + float(share) / 100
    return written
