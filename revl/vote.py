"""The paper's vote among the full view and its crops."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

CROPS = 5


def vote(full: str, crops: Sequence[str], clean: str) -> str:
    """A majority of crops wins, but one crop that confirms the full view's defect beats clean."""
    for label, count in Counter(crops).items():
        if 2 * count > len(crops):
            return full if label == clean and full in crops else label
    return full


def is_settled(full: str, crops: Sequence[str], clean: str) -> bool:
    """Whether `vote` gives one answer whatever the crops not yet seen may say."""
    labels = {full, *crops, clean}
    labels.add(max(labels, key=len) + "?")  # stands for every class that nobody has named
    unseen = combinations_with_replacement(labels, CROPS - len(crops))
    return len({vote(full, [*crops, *rest], clean) for rest in unseen}) == 1


@lru_cache(4096)
def crops_wanted(full: str, crops: tuple[str, ...], clean: str) -> int:
    """The fewest further crops that could settle the vote, so that none is seen in vain."""
    return next(
        count
        for count in range(CROPS - len(crops) + 1)
        if any(
            is_settled(full, [*crops, *[label] * count], clean) for label in (full, *crops, clean)
        )
    )
