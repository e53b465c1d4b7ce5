"""The model deployments. Inference runs in threads, so the loop can batch, cancel and report."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import ray
from ray import serve

from pvdx.domain import Picture
from pvdx.inspection.models import Diagnosis, Opinion
from serve_apps.messages import Answer, NotReady, OtherRelease, Pin, Release
from serve_apps.models import load_model
from serve_apps.relay import Outlet, relay
from serve_apps.settings import ModelReplicas, ReasoningReplicas

STALL_SECONDS = 300


class _Replica:
    def __init__(self, pin: Pin, size: ModelReplicas, threads: int, **options: Any) -> None:
        import torch

        torch.set_num_threads(size.threads or _cores_of_this_node())
        self.model: Any = load_model(pin.folder, "cuda" if size.gpus else "cpu", **options)
        self.release = Release(pin.deployment, pin.folder, self.model.card)
        self._threads = ThreadPoolExecutor(threads)
        self._busy, self._progressed = 0, time.monotonic()

    async def check_health(self) -> None:
        if self._busy and time.monotonic() - self._progressed > STALL_SECONDS:
            raise RuntimeError(f"The model has produced nothing for {STALL_SECONDS} seconds.")

    async def _accept(self, version: str) -> None:
        if version != self.release.card.version:
            raise OtherRelease(self.release)
        try:
            await self.check_health()
        except Exception as error:
            raise NotReady(str(error)) from error

    @contextmanager
    def _working(self, pictures: int) -> Iterator[int]:
        """Yields how many pictures the model has in hand, these included."""
        if not self._busy:
            self._progressed = time.monotonic()
        self._busy += pictures
        try:
            yield self._busy
            self._progressed = time.monotonic()
        finally:
            self._busy -= pictures

    async def _infer(self, method: Callable[[list[Any]], list[Any]], batch: list[Any]) -> Answer:
        with self._working(len(batch)) as together:
            results = await asyncio.wrap_future(self._threads.submit(method, batch))
        return Answer(results, together)


class BatchingReplica(_Replica):
    """The screen or the segmenter: whatever arrives during one batch goes into the next."""

    def __init__(self, pin: Pin, size: ModelReplicas) -> None:
        super().__init__(pin, size, threads=1)
        self._predict = (
            self.model.decide if self.model.card.kind == "screen" else self.model.segment
        )
        self._batched.set_max_batch_size(size.batch)

    async def predict(self, version: str, inputs: Sequence[Any]) -> Answer:
        await self._accept(version)
        # Queued one by one, so that a cancelled call gives up all that has not begun.
        return Answer.joined(await asyncio.gather(*map(self._batched, inputs)))

    @serve.batch(batch_wait_timeout_s=0)
    async def _batched(self, batch: list[Any]) -> list[Answer]:
        answer = await self._infer(self._predict, batch)
        return [Answer([result], answer.batch) for result in answer.results]


class ReasoningReplica(_Replica):
    """Calls run side by side: the engine batches them continuously, step by step."""

    def __init__(self, pin: Pin, size: ReasoningReplicas) -> None:
        super().__init__(pin, size, size.concurrency, engine=size.engine, decide=size.decide)
        self._batch = size.batch

    async def check_health(self) -> None:
        await super().check_health()
        self.model.check_health()

    async def predict(self, version: str, pictures: list[Picture]) -> Answer:
        await self._accept(version)
        starts = range(0, len(pictures), self._batch)
        return Answer.joined(
            [await self._infer(self.model.decide, pictures[n : n + self._batch]) for n in starts]
        )

    async def explain(
        self, version: str, pictures: list[Picture], opinions: list[Opinion], stream: bool
    ) -> AsyncIterator[tuple[int, str] | Answer]:
        await self._accept(version)

        def write(outlet: Outlet[tuple[int, str]]) -> list[Diagnosis]:
            def on_text(index: int, text: str) -> None:
                self._progressed = time.monotonic()
                outlet.check()
                if stream:
                    outlet.send((index, text))

            return self.model.explain(pictures, opinions, on_text)

        with self._working(len(pictures)) as together:
            async for item in relay(write, self._threads):
                yield item if isinstance(item, tuple) else Answer(item, together)


def _cores_of_this_node() -> int:
    here = ray.get_runtime_context().get_node_id()
    return next(
        max(1, int(n["Resources"].get("CPU", 1))) for n in ray.nodes() if n["NodeID"] == here
    )
