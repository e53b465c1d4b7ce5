"""Which samples must stay together, and what is wrong among those that do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pvdx.data.curation.samples import Planned


def connected(count: int, pairs: Sequence[tuple[int, int]]) -> list[list[int]]:
    """The sets of two or more among `count` items that `pairs` connect."""
    ends = np.array(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), tuple(ends)), shape=(count, count))
    _, component = connected_components(graph, directed=False)
    sets = defaultdict(list)
    for index in np.flatnonzero(np.bincount(component)[component] > 1).tolist():
        sets[component[index]].append(index)
    return list(sets.values())


def same_key(keys: Iterable[str]) -> list[tuple[int, int]]:
    """Pairs that connect the items with one key, if it is not empty."""
    first: dict[str, int] = {}
    return [(first.setdefault(key, index), index) for index, key in enumerate(keys) if key]


def group_name(members: Sequence[Planned]) -> str:
    """The name places a group in the split, so it should outlast the arrival of new members."""
    if modules := [member.module for member in members if member.module]:
        return min(modules)
    # Copies get longer names: "x copy.png", "x_flipped.jpg".
    names = [member.entry.files[0].location.name.rpartition(".")[0] for member in members]
    return min((len(name), name, m.digests[0]) for name, m in zip(names, members, strict=True))[2]
