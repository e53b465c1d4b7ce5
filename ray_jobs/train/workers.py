"""Running a training loop on Ray Train workers."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Thread
from typing import Any, TypeVar

import ray
import torch.distributed as dist
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError
from ray.util.queue import Empty, Queue

from pvdx.errors import PvdxError
from pvdx.runs.session import Session
from ray_jobs import cluster
from ray_jobs.console import say
from ray_jobs.placement import find_room
from ray_jobs.recipe import Workers

R = TypeVar("R")

_RESTARTS = 3
_WAIT_SECONDS = 1800


def on_workers(
    loop: Callable[[R, Session], object], recipe: R, session: Session, workers: Workers
) -> None:
    """Run `loop(recipe, session)` on every worker, and again from its checkpoint if one dies."""
    find_room({"workers": workers}, _WAIT_SECONDS)
    reports = Queue(actor_options={"num_cpus": 0})
    remote = replace(session, on_report=reports.put, await_reports=partial(_await, reports))
    work = partial(_work, loop, recipe, remote)
    ended: Future[None] = Future()

    def fit() -> None:
        try:
            _fit(work, session, workers)
        except BaseException as error:
            ended.set_exception(error)
        else:
            ended.set_result(None)

    # In the main thread, Ray Train would take over Ctrl-C and exit as if all were well.
    Thread(target=fit, daemon=True).start()
    while not (ended.done() and reports.empty()):
        with suppress(Empty):
            report = reports.get(timeout=0.2)
            if report and session.on_report:
                session.on_report(report)
    reports.shutdown(force=True)
    ended.result()


def _await(reports: Queue) -> None:
    """The driver takes the blank only when it has dealt with all that came before."""
    reports.put(None)
    while not reports.empty():
        time.sleep(0.01)


def _work(loop: Callable[[R, Session], object], recipe: R, session: Session) -> None:
    context = train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    loop(recipe, replace(session, rank=rank, world_size=size, device=str(get_device())))


def _fit(work: Callable[[], None], session: Session, workers: Workers) -> None:
    os.environ.setdefault("RAY_CHDIR_TO_TRIAL_DIR", "0")  # recipes may name relative paths
    for restarts_left in reversed(range(_RESTARTS + 1)):
        state = session.out / "ray"
        state.remove()
        trainer = TorchTrainer(
            work,
            torch_config=_FileConfig() if cluster.rendezvous_file() else TorchConfig(),
            scaling_config=train.ScalingConfig(
                num_workers=workers.count,
                use_gpu=workers.gpus > 0,
                resources_per_worker=workers.bundle,
            ),
            run_config=train.RunConfig(
                name=state.name,
                storage_path=session.out.path,
                storage_filesystem=session.out.filesystem,
            ),
        )
        try:
            trainer.fit()
            return
        except train.WorkerGroupError as error:
            failures = list(error.worker_failures.values())
            if explained := [f for f in failures if isinstance(f, PvdxError | OSError)]:
                raise explained[0] from None
            if not any(isinstance(f, WorkerHealthCheckFailedError) for f in failures):
                raise
            if not restarts_left:
                raise PvdxError(
                    f"Workers keep dying, perhaps for lack of memory: {error}"
                ) from None
            say("A worker died. Going on from the last checkpoint.")


class _FileBackend(_TorchBackend):
    """Ray Train's torch backend, meeting at `cluster.rendezvous_file`."""

    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        file, size = cluster.rendezvous_file(), len(worker_group)

        def join(rank: int) -> None:
            dist.init_process_group(backend, file, world_size=size, rank=rank)

        ray.get([worker_group.execute_single_async(rank, join, rank) for rank in range(size)])


@dataclass
class _FileConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[_FileBackend]:
        return _FileBackend
