"""Batches through a Ray Data pool of actors, each of which loads its models once."""

import logging
import pickle
from collections.abc import Callable, Generator, Sequence
from threading import Lock
from typing import Any, Generic, TypeVar

import cv2
import ray
import ray.data

from pvdx.errors import PvdxError
from ray_jobs.capacity import Capacity
from ray_jobs.cluster import connect
from ray_jobs.recipe import Workers

Batch = TypeVar("Batch")
Result = TypeVar("Result")

_RETRIES = 3
_CPUS_FOR_A_LARGE_MODEL = 8
# A GPU would wait while one thread decodes images.
_THREADS_ON_A_GPU = 4


def map_on_actors(
    start: Callable[[], Callable[[Batch], Result]],
    batches: Sequence[Batch],
    count: int | None,
    gpus: float | None,
    large_model: bool,
) -> Generator[Result, None, None]:
    """Each actor calls `start` once. Results come in any order; a lost actor's batches run again.

    By default the pool fills the cluster: an actor for each GPU, or with none for each CPU.
    """
    with connect():
        workers, most = _size_pool(len(batches), count, gpus, large_model)
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        rows = ray.data.from_items(
            [{"batch": pickle.dumps(batch)} for batch in batches], override_num_blocks=len(batches)
        )
        rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
        rows.context.execution_no_progress_timeout_s = -1  # Reasoning on a CPU can take longer.
        pool = ray.data.ActorPoolStrategy(
            min_size=workers.count,
            max_size=most,
            max_concurrent_calls_per_actor=_THREADS_ON_A_GPU if workers.gpus else 1,
            enable_true_multi_threading=bool(workers.gpus),
        )
        results = rows.map(
            _Actor,
            fn_constructor_args=(start,),
            compute=pool,
            num_cpus=workers.cpus,
            num_gpus=workers.gpus,
            max_task_retries=_RETRIES,
        )
        blocks = results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
        try:
            for block in blocks:
                for result in map(pickle.loads, block["result"].to_pylist()):
                    if isinstance(result, Exception):
                        raise result
                    yield result
        except ray.exceptions.RayActorError:
            raise PvdxError(
                "Workers keep dying, perhaps for lack of memory. Finished work is kept: "
                "run the command again with fewer --workers."
            ) from None


def _size_pool(
    batches: int, count: int | None, gpus: float | None, large_model: bool
) -> tuple[Workers, int]:
    """The actors to start with, and the most that an autoscaler may add nodes for."""
    capacity = Capacity.of_cluster()
    if gpus is None:
        gpus = float(any(node.get("GPU") for node in (*capacity.nodes, *(capacity.ceiling or ()))))
    cpus = 1.0
    if large_model and not gpus:
        widest = max(node.get("CPU", 0) for node in capacity.nodes)
        cpus = max(1.0, min(_CPUS_FOR_A_LARGE_MODEL, widest // (count or 1)))
    one = Workers(cpus=cpus, gpus=gpus)
    room = sum(
        int(min(node.get(name, 0) / amount for name, amount in one.bundle.items()))
        for node in capacity.nodes
    )
    if not capacity.autoscaling and room < (count or 1):
        raise PvdxError(
            f"The cluster has room for {room} workers with {cpus:g} CPU and {gpus:g} GPU each, "
            f"not {count or 1}. Lower --workers or --gpus."
        )
    first = max(1, min(count or room, batches))
    most = batches if capacity.autoscaling and not count else first
    return one.model_copy(update={"count": first}), most


class _Actor(Generic[Batch, Result]):
    """Loads on its first batch, so that an error which the user can mend comes back as a value."""

    def __init__(self, start: Callable[[], Callable[[Batch], Result]]) -> None:
        cv2.setNumThreads(1)
        self._start, self._starting = start, Lock()
        self._work: Callable[[Batch], Result] | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, bytes]:
        try:
            with self._starting:
                self._work = self._work or self._start()
        except (PvdxError, OSError) as error:
            return {"result": pickle.dumps(error)}
        return {"result": pickle.dumps(self._work(pickle.loads(row["batch"])))}
