"""A lock for object storage, which has none: each job keeps rewriting a file of its own."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from pvdx.errors import PvdxError
from pvdx.storage import Location

BEAT_SECONDS = 4.0
_MISSED_BEATS = 5


@contextmanager
def lease(folder: Location) -> Iterator[None]:
    """Raises TimeoutError if a live job holds it. Of two at once, at least one sees the other."""
    own, ended = folder / uuid.uuid4().hex, Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(OSError):
                own.write_text(uuid.uuid4().hex)

    own.write_text("new")
    (heart := Thread(target=beat, daemon=True)).start()
    try:
        for other in (folder / name for name in folder.files() if name != own.name):
            if _is_beating(other):
                raise TimeoutError
            other.remove()
        yield
    finally:
        ended.set()
        heart.join()
        with suppress(OSError):
            own.remove()


def _is_beating(file: Location) -> bool:
    """Judged by its contents, since two machines' clocks may differ."""
    try:
        first = file.read_bytes()
        for _ in range(_MISSED_BEATS):
            time.sleep(BEAT_SECONDS)
            if file.read_bytes() != first:
                return True
    except PvdxError:
        if file.is_file():
            raise
    return False
