"""A 70/15/15 split of whole groups, stratified by class and modality, that grows steadily.

Within a stratum the groups queue in the order of a seeded hash: test, validation, training.
New images only shift the two boundaries a little, with all of validation between test and
training. Pinning an earlier dataset's splits turns that likelihood into a guarantee.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from pvdx.domain import SPLITS, Split

HELD_OUT: dict[Split, float] = {"test": 0.15, "val": 0.15}
_LEAST_GROUPS = len(SPLITS)


@dataclass(frozen=True, slots=True)
class Candidate:
    group: str
    label: str
    modalities: tuple[str, ...]
    allowed: tuple[Split, ...] = SPLITS
    """The first is the one to take if its group cannot agree on any."""
    earlier: Split | None = None


@dataclass(slots=True)
class _Group:
    name: str
    members: list[Candidate]
    allowed: tuple[Split, ...]
    split: Split | None = None


def assign(candidates: Sequence[Candidate], seed: int) -> list[Split]:
    """A group lies in one split, unless its members allow none in common."""
    members = defaultdict(list)
    for candidate in candidates:
        members[candidate.group].append(candidate)
    groups = {name: _group(name, group) for name, group in members.items()}
    for stratum in _strata([group for group in groups.values() if group.allowed]):
        stratum.sort(key=lambda group: hashlib.sha256(f"{seed} {group.name}".encode()).digest())
        _fill(stratum)
    return [groups[c.group].split or _alone(c) for c in candidates]


def _allowed(candidate: Candidate) -> tuple[Split, ...]:
    was_test = candidate.earlier == "test" and "test" in candidate.allowed
    return ("test",) if was_test else candidate.allowed


def _alone(candidate: Candidate) -> Split:
    return _allowed(candidate)[0]


def _group(name: str, members: list[Candidate]) -> _Group:
    allowed = tuple(s for s in SPLITS if all(s in _allowed(member) for member in members))
    earlier = {member.earlier for member in members}
    # Where a new image joins two old groups, the more strictly held-out one takes the other in.
    pinned = next((split for split in reversed(allowed) if split in earlier), None)
    return _Group(name, members, allowed, pinned or (allowed[0] if len(allowed) == 1 else None))


def _strata(groups: list[_Group]) -> list[list[_Group]]:
    """A module with several classes goes by its rarest, which is the hardest to spread."""
    frequency = Counter(member.label for group in groups for member in group.members)
    strata: dict[Hashable, list[_Group]] = defaultdict(list)
    for group in groups:
        rarest = min(group.members, key=lambda m: (frequency[m.label], m.label, m.modalities))
        strata[rarest.label, rarest.modalities, rarest.allowed].append(group)
    spread: list[list[_Group]] = []
    mixed: list[_Group] = []
    for stratum in strata.values():
        is_mixed = any(len({member.label for member in group.members}) > 1 for group in stratum)
        if len(stratum) < _LEAST_GROUPS and is_mixed:
            mixed += stratum
        else:
            spread.append(stratum)
    return [*spread, mixed]


def _fill(queue: list[_Group]) -> None:
    total = sum(len(group.members) for group in queue)
    shortfall = 0.0
    for split, share in HELD_OUT.items():
        waiting = [group for group in queue if not group.split and split in group.allowed]
        if len(queue) < _LEAST_GROUPS or not waiting:
            continue
        target = share * total + shortfall
        count = sum(len(group.members) for group in queue if group.split == split)
        for group in waiting:
            size = len(group.members)
            if count + size / 2 < target:
                group.split, count = split, count + size
            elif size < 2 * target:  # A giant group could never fit, so it does not end the turn.
                break
        if not count and (len(waiting) > 1 or any(group.split == "train" for group in queue)):
            smallest = min(waiting, key=lambda group: len(group.members))
            smallest.split, count = split, len(smallest.members)
        shortfall = min(target - count, 1)
    for group in queue:
        group.split = group.split or group.allowed[0]
