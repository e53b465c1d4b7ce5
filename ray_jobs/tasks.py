"""Spreading a pure function over the cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import ray

from ray_jobs.cluster import connect

Item = TypeVar("Item")
Result = TypeVar("Result")


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], chunk: int, worth_ray: bool
) -> Iterator[Result]:
    """`map`, in order, as Ray tasks. Ray runs a task again if its worker dies."""
    if not worth_ray:
        yield from map(function, items)
        return
    with connect():
        task = ray.remote(lambda some: [function(item) for item in some])
        remaining = iter(items)
        tasks = map(task.remote, iter(lambda: list(islice(remaining, chunk)), []))
        running = deque(islice(tasks, 2 * int(ray.cluster_resources().get("CPU", 1))))
        while running:
            running.extend(islice(tasks, 1))
            yield from ray.get(running.popleft())
