"""Text-only cases for RLOO: symptoms and distractors, and never a word of a class's name."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

from pvdx.domain import Modality
from pvdx.errors import PvdxError
from pvdx.rationales.marks import PLACES
from pvdx.rationales.rationale import Rationale
from pvdx.taxonomy import DefectClass, Taxonomy

COUNT = 9500

_BORROWED_FROM = 2000
_CAMERAS = {
    "el": ("An EL image", "An EL scan", "A night-time EL frame"),
    "ir": ("A thermal image", "An infrared frame", "A drone's thermogram"),
    "rgb": ("A photograph", "A daylight photo", "A drone's photo"),
}
_SEEN = ("{camera} shows {symptom}.", "{camera} reveals {symptom}.", "{camera} records {symptom}.")
_RULED_OUT = (
    "There is no sign of {}.",
    "Its neighbour has {}.",
    "An early note of {} proved mistaken.",
    "The inspector looked in vain for {}.",
)
_BESIDE_THE_POINT = (
    "The site is {n} years old.",
    "It is in row {n}.",
    "The air was at {n} degrees.",
    "The inverter was replaced {n} months ago.",
    "The lens is dusty near the {place}.",
    "A label is stuck at the {place}.",
    "It rained {n} days ago.",
)
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Scenario:
    text: str
    """The case alone; the prompt adds the question."""
    label: str
    modality: Modality


def scenarios(
    taxonomy: Taxonomy,
    count: int = COUNT,
    seed: int = 0,
    rationales: Mapping[str, Rationale] | None = None,
) -> list[Scenario]:
    """The classes in turn. One with no appearance takes its symptoms from `rationales`."""
    rng, banned = Random(seed), class_words(taxonomy)
    observed = defaultdict(list)
    if rationales and not all(defect.appearance for defect in taxonomy.classes):
        for sample_id in islice(rng.sample(list(rationales), len(rationales)), _BORROWED_FROM):
            response = rationales[sample_id].upright
            observed[response.label].append(response.evidence.rstrip(".").lower())
    symptoms = {
        defect.name: _without(banned, found)
        for defect in taxonomy.classes
        if (found := defect.appearance or observed[defect.name])
    }
    if not symptoms:
        raise PvdxError(
            f"No class of taxonomy {taxonomy.name} has an appearance or a training image, so "
            "there is nothing to write scenarios from. Describe the classes in a taxonomy file."
        )
    classes = [taxonomy[name] for name in symptoms]
    return [_scenario(classes[n % len(classes)], symptoms, banned, rng) for n in range(count)]


def class_words(taxonomy: Taxonomy) -> set[str]:
    """Every word of a class's name, and every alias that is one word."""
    names = [_WORD.findall(defect.name.lower()) for defect in taxonomy.classes]
    aliases = [_WORD.findall(alias.lower()) for c in taxonomy.classes for alias in c.aliases]
    words = {word for name in names for word in name} | {a[0] for a in aliases if len(a) == 1}
    return (words | {word + "s" for word in words}) - {"no", "not", "a", "as"}


def _scenario(
    defect: DefectClass, symptoms: Mapping[str, Sequence[str]], banned: set[str], rng: Random
) -> Scenario:
    modality, own = rng.choice(defect.modalities), symptoms[defect.name]
    symptom, *more = rng.sample(own, min(len(own), rng.choice([1, 1, 2])))
    seen = rng.choice(_SEEN).format(camera=rng.choice(_CAMERAS[modality]), symptom=symptom)
    details = [f"A second look finds {words}." for words in more if words != symptom]
    others = [name for name in symptoms if name != defect.name]
    for name in rng.sample(others, min(len(others), rng.choice([1, 1, 2]))):
        if (absent := rng.choice(symptoms[name])) not in own:
            details.append(rng.choice(_RULED_OUT).format(absent))
    aside = rng.choice(_without(banned, _BESIDE_THE_POINT))
    details.append(aside.format(n=rng.randint(2, 30), place=rng.choice(rng.choice(PLACES))))
    rng.shuffle(details)
    details.insert(rng.randint(0, 1), seen)
    return Scenario(_without(banned, [" ".join(details)])[0], defect.name, modality)


def _without(banned: set[str], wordings: Sequence[str]) -> list[str]:
    """The wordings that are free of these words; if none is, all of them with the words cut."""
    free = [words for words in wordings if banned.isdisjoint(_WORD.findall(words.lower()))]
    cut = (_WORD.sub(lambda w: "" if w[0].lower() in banned else w[0], words) for words in wordings)
    return free or [" ".join(words.split()) for words in cut]
