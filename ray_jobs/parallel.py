"""The one parallel map: on threads for small jobs, and on Ray Data for large ones.

On Ray, a lost worker's batch runs again. Ray is imported only if it is used.
"""

import logging
import os
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from threading import Lock
from typing import Any

import cv2

from pvdx.data.writer import batches as in_batches
from pvdx.errors import PvdxError

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_THREADS = 8
# A GPU would wait while one thread decodes images.
_THREADS_ON_A_GPU = 4
_RETRIES = 3
_ITEMS_IN_A_BATCH = 64
# The driver holds at most this much of the batches at a time.
_QUEUED_BATCHES, _QUEUED_BYTES = 100_000, 256_000_000


@contextmanager
def parallel_map(on_ray: bool) -> Iterator[Map]:
    """Yields a `map` whose results come in order. It is worth calling only with whole batches."""
    if on_ray:
        from ray_jobs.cluster import connect

        with connect():
            yield lambda work, batches: _on_ray_data(partial(_attempt, work), batches, ordered=True)
    else:
        yield on_threads


@contextmanager
def map_items[Batch, Result](
    work: Callable[[Batch], Result], items: Iterable[Batch], on_ray: bool
) -> Iterator[Iterator[Result]]:
    """`parallel_map`, for work too small to be sent one item at a time."""
    batches = in_batches(items, lambda _: 0, _ITEMS_IN_A_BATCH, 1)
    with parallel_map(on_ray) as spread:
        yield chain.from_iterable(spread(lambda batch: list(map(work, batch)), batches))


def map_on_actors[Batch, Result](
    start: Callable[[], Callable[[Batch], Result]],
    batches: Sequence[Batch],
    count: int | None,
    gpus: float | None,
    large_model: bool,
) -> Generator[Result, None, None]:
    """Each actor calls `start` once, to load its models. Results come in any order.

    By default the pool fills the cluster: an actor for each GPU, or with none for each CPU.
    """
    import ray.data

    from ray_jobs.capacity import size_pool
    from ray_jobs.cluster import connect

    with connect():
        workers, most = size_pool(len(batches), count, gpus, large_model)
        pool = ray.data.ActorPoolStrategy(
            min_size=workers.count,
            max_size=most,
            max_concurrent_calls_per_actor=_THREADS_ON_A_GPU if workers.gpus else 1,
            enable_true_multi_threading=bool(workers.gpus),
        )
        yield from _on_ray_data(
            _Actor,
            batches,
            ordered=False,
            fn_constructor_args=(start,),
            compute=pool,
            num_cpus=workers.cpus,
            num_gpus=workers.gpus,
            max_task_retries=_RETRIES,
        )


def cores_of_a_thread() -> int:
    """How many cores each call of `on_threads` may use, so that together they use them all."""
    return max(1, (os.cpu_count() or 1) // _THREADS)


def on_threads[Batch, Result](
    work: Callable[[Batch], Result], batches: Iterable[Batch]
) -> Generator[Result, None, None]:
    """Decoders and numpy release the interpreter lock. Only a few batches run ahead."""
    threads = min(_THREADS, os.cpu_count() or 1)
    pool = ThreadPoolExecutor(threads)
    try:
        futures = (pool.submit(work, batch) for batch in batches)
        running = deque(islice(futures, 2 * threads))
        while running:
            running.extend(islice(futures, 1))
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _on_ray_data(work: Any, batches: Iterable[Any], ordered: bool, **options: Any) -> Iterator[Any]:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    for queued in in_batches(map(pickle.dumps, batches), len, _QUEUED_BATCHES, _QUEUED_BYTES):
        rows = ray.data.from_items([{"batch": b} for b in queued], override_num_blocks=len(queued))
        rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
        rows.context.execution_no_progress_timeout_s = -1  # Reasoning on a CPU can take longer.
        rows.context.execution_options.preserve_order = ordered
        with warnings.catch_warnings():  # max_task_retries has no named parameter yet
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            results = rows.map(work, **options)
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


def _attempt(work: Callable[[Any], object], row: dict[str, bytes]) -> dict[str, bytes]:
    """An error that the user can mend travels as a value, or Ray Data would log its traceback."""
    try:
        result = work(pickle.loads(row["batch"]))
    except (PvdxError, OSError) as error:
        result = error
    return {"result": pickle.dumps(result)}


class _Actor[Batch, Result]:
    """Loads on its first batch, so that an error in loading comes back like any other."""

    def __init__(self, start: Callable[[], Callable[[Batch], Result]]) -> None:
        cv2.setNumThreads(1)
        self._start, self._starting = start, Lock()
        self._work: Callable[[Batch], Result] | None = None

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        return _attempt(self._run, row)

    def _run(self, batch: Batch) -> Result:
        with self._starting:
            self._work = self._work or self._start()
        return self._work(batch)
