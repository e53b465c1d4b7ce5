"""What keeps a teacher's text out of training."""

import re
from typing import Literal

from pvdx.response import Response, parse
from pvdx.taxonomy import Taxonomy

Rejection = Literal[
    "refused", "schema", "wrong class", "placeholder", "probabilities", "given the label"
]

_PLACEHOLDER = re.compile(
    r"\bn/a\b|\bnot applicable\b|^\W*(?:na|none|tbd|unknown|skipped)?\W*$|^\(.*\)$", re.IGNORECASE
)
_GIVEN_THE_LABEL = re.compile(
    r"""
    ground[ -]?truth | \btrue\ (?:class|label) | \bprompt\b(?!\ (?:rep|act|insp|clean|att))
    | \b(?:given|provided|supplied|stated|specified|assigned|known|correct)\ (?:class|label|answer)
    | \b(?:class|label|answer)\ (?:\w+\ ){0,2}(?:given|provided|supplied|stated|specified)\b
    | \b(?:the|this|its|your)\ (?:labels?|notes|annotations?|instructions?)\b | \blabell?ed\b
    | \b(?:was|am|were|are|been|as)\ (?:told|instructed|informed)\b
    | \b(?:you|user)\ (?:said|say|says|told|gave|stated|states)\b
    """,
    re.IGNORECASE | re.VERBOSE,
)


def screened(text: str, label: str, taxonomy: Taxonomy) -> Response | Rejection:
    """The response in `text`, or why it may not be trained on."""
    parsed = parse(text, taxonomy)
    lines = (*parsed.steps.values(), parsed.evidence, parsed.cause, parsed.action)
    if (response := parsed.response()) is None:
        return "schema"
    if response.label != label or (parsed.concluded and label not in parsed.concluded):
        return "wrong class"
    if any(map(_PLACEHOLDER.search, lines)):
        return "placeholder"
    shares = response.probabilities
    if not 0.8 <= sum(shares.values()) <= 1.001 or shares.get(label) != max(shares.values()):
        return "probabilities"
    if any(map(_GIVEN_THE_LABEL.search, lines)):
        return "given the label"
    return response
