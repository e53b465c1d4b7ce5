"""A page on which a person can check a random sample of rationales against their images."""

from pathlib import Path
from random import Random

from pvdx.pages import image_uri, render
from pvdx.rationales.store import Rationales

_TEMPLATE = Path(__file__).with_name("review.html")


def review_page(rationales: Rationales, count: int, title: str) -> str:
    chosen = Random(0).sample(list(rationales.samples.values()), min(count, len(rationales)))
    cards = [(s, rationales[s.id], image_uri(s.picture().pixels)) for s in chosen]
    return render(_TEMPLATE, title=title, cards=cards, total=len(rationales))
