"""Spreading a pure function over the cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import ray

from ray_jobs.cluster import connect

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK = 64


@contextmanager
def spread(
    function: Callable[[Item], Result], items: Iterable[Item], *, worth_ray: bool
) -> Iterator[Iterator[Result]]:
    """`map`, in order: here, or as Ray tasks, which run again if their worker dies."""
    if worth_ray:
        with connect():
            yield _as_tasks(function, iter(items))
    else:
        yield map(function, items)


def _as_tasks(function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """Only a few chunks are ahead of the reader, so memory stays flat."""
    task = ray.remote(lambda chunk: [function(item) for item in chunk])
    tasks = map(task.remote, iter(lambda: list(islice(items, _CHUNK)), []))
    running = deque(islice(tasks, 2 * int(ray.cluster_resources().get("CPU", 1))))
    while running:
        running.extend(islice(tasks, 1))
        yield from ray.get(running.popleft())
