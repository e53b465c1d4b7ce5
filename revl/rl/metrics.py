"""What a step reports."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

Metrics = dict[str, float]


def means(rows: Sequence[Mapping[str, float]]) -> Metrics:
    """A name that a row lacks counts as zero there."""
    sums: Metrics = defaultdict(float)
    for row in rows:
        for name, value in row.items():
            sums[name] += value
    return {name: total / len(rows) for name, total in sums.items()}


@contextmanager
def timed(metrics: Metrics, phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    metrics[f"seconds/{phase}"] = time.perf_counter() - start
