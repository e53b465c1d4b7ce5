"""Rationales without a teacher.

Step 1 and the evidence say only what was measured. The other lines quote the taxonomy about the
class, and say so where it is silent.
"""

import re
from collections.abc import Sequence
from random import Random

from pvdx.data.dataset import Sample
from pvdx.domain import Modality
from pvdx.rationales.marks import Mark
from pvdx.rationales.measure import Measurement, measure
from pvdx.rationales.rationale import Rationale
from pvdx.response import Response
from pvdx.taxonomy import DefectClass, Taxonomy

_DETECTABLE, _FAINT, _STRONG = 0.02, 0.12, 0.35
_TONES = {"el": ("dark", "bright"), "ir": ("cool", "warm"), "rgb": ("dark", "pale")}
_QUANTITY = {"el": "glow", "ir": "temperature", "rgb": "brightness"}
_THIN = re.compile(r"\b(?:path|trace|seam|hairline|lines?|streak)\b")
_BROAD = re.compile(r"\b(?:area|patch|patches|disc|cloud|block)\b")


def compose(sample: Sample, taxonomy: Taxonomy) -> Rationale:
    """The same sample always gets the same words."""
    rng, defect = Random(sample.id), taxonomy[sample.label]
    is_clean = defect.name == taxonomy.clean
    seen = measure(sample, is_clean)
    rivals = look_alikes(defect, taxonomy, seen.modality)
    observation, evidence = describe(seen, is_clean, rng)
    hedge = "perhaps " if defect.mechanism_uncertain else ""
    mechanisms = [hedge + words for words in defect.mechanism] or ["not recorded for this class"]
    response = Response(
        observation=_sentence(observation),
        comparison=_sentence(_compare(defect, seen.mark, rng)),
        causes=_sentence(_weigh(defect, [r for r in rivals if r.name != taxonomy.clean], rng)),
        label=defect.name,
        probabilities=_targets(defect, rivals, seen, is_clean),
        prevalence=_sentence(
            f"it is {defect.prevalence}" if defect.prevalence else "no frequency is recorded"
        ),
        mechanism=_sentence(f"mechanism: {rng.choice(mechanisms)}"),
        evidence=_sentence(evidence),
        cause=_sentence(mechanisms[0]),
        action=_sentence(rng.choice(defect.action or [_default_action(is_clean)])),
    )
    return Rationale(response, seen.mark)


def describe(seen: Measurement, is_clean: bool, rng: Random) -> tuple[str, str]:
    """What was measured, in full and in brief."""
    mark, quantity = seen.mark, _QUANTITY[seen.modality]
    if mark is None:
        evenness = ("even", "slightly uneven", "uneven")[
            (seen.unevenness > 0.05) + (seen.unevenness > 0.12)
        ]
        wordings = (f"the {quantity} is {evenness}", f"overall the {quantity} is {evenness}")
        full = rng.choice(wordings) + ("" if is_clean else "; no single mark stands out")
        return full, f"{evenness} {quantity}"
    contrast = mark.contrast or 0
    tone = _TONES[seen.modality][contrast > 0] if abs(contrast) > _DETECTABLE else ""
    if mark.is_everywhere:
        return f"most of the image is {tone or 'affected'}", f"{tone or 'affected'} throughout"
    strength = "faint" if abs(contrast) < _FAINT else "very" if abs(contrast) > _STRONG else ""
    small, large = ("short", "long") if mark.shape in ("line", "band") else ("small", "large")
    size = small if mark.span < 0.2 else large if mark.span > 0.45 else ""
    words = (size, strength if tone and mark.outlined else "", tone, mark.direction, mark.shape)
    thing, where = "a " + " ".join(filter(None, words)), f"at the {mark.place}"
    if seen.annotated > 1:
        wordings = (f"{thing} {where}, and more", f"several marks, chiefly {thing} {where}")
    elif seen.annotated:
        wordings = (rng.choice([f"{thing} {where}", f"{thing} lies {where}"]), f"{where}, {thing}")
    else:
        wordings = (f"{thing} stands out {where}", f"{where}, {thing} stands out")
    return rng.choice(wordings), f"{tone} {mark.shape} {where}".strip()


def look_alikes(defect: DefectClass, taxonomy: Taxonomy, modality: Modality) -> list[DefectClass]:
    """The other classes of this modality, those described in the most similar words first."""

    def words(described: DefectClass) -> set[str]:
        return set(re.findall(r"\w{4,}", " ".join(described.appearance)))

    others = [c for c in taxonomy.classes if c.name != defect.name and modality in c.modalities]
    return sorted(others, key=lambda other: -len(words(other) & words(defect)))


def _compare(defect: DefectClass, mark: Mark | None, rng: Random) -> str:
    if not defect.appearance:
        return "no pattern is recorded for this class"
    unlike = {"line": _BROAD, "patch": _THIN}.get(mark.shape if mark else "")
    fitting = [words for words in defect.appearance if not (unlike and unlike.search(words))]
    lead = rng.choice(["compare", "known pattern:"])
    return f"{lead} {rng.choice(fitting or defect.appearance)}"


def _weigh(defect: DefectClass, rivals: Sequence[DefectClass], rng: Random) -> str:
    if not defect.mechanism:
        return "no cause is recorded to weigh"
    own = min(defect.mechanism, key=len)
    others = [min(r.mechanism, key=len) for r in rivals if r.mechanism]
    others = [other for other in others if other not in defect.mechanism][:2]
    if not others:
        return f"the known explanation is {own}"
    return f"{own}{rng.choice([' is likelier than', ', rather than'])} {rng.choice(others)}"


def _targets(
    defect: DefectClass, rivals: Sequence[DefectClass], seen: Measurement, is_clean: bool
) -> dict[str, float]:
    """The label, smoothed more where less was seen. They are targets, and not measurements."""
    if is_clean:
        doubt = 0.05 if seen.unevenness < 0.05 else 0.1
    else:
        contrast = abs(seen.mark.contrast or 0) if seen.mark else 0
        doubt = 0.05 if contrast > _STRONG else 0.1 if contrast > _FAINT else 0.2
    shares = ((), (1.0,), (0.6, 0.4))[min(len(rivals), 2)]
    rest = {rival.name: doubt * share for rival, share in zip(rivals, shares, strict=False)}
    return {defect.name: 1 - sum(rest.values()), **rest}


def _default_action(is_clean: bool) -> str:
    return "no action is needed" if is_clean else "have an engineer review it"


def _sentence(words: str) -> str:
    return words[0].upper() + words[1:].rstrip(".") + "."
