"""Progress on stderr, results on stdout."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TextIO

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

stderr = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)

_LOG_EVERY_SECONDS = 15
_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


def say(message: str) -> None:
    stderr.print(message)


def print_result(result: Mapping[str, object], summary: str, *, as_json: bool) -> None:
    text = json.dumps(result, allow_nan=False) if as_json else summary
    print(text, file=_results.get(), flush=True)


@contextmanager
def results_only() -> Iterator[None]:
    """Keep stdout for `print_result`; whatever libraries print goes to stderr."""
    token = _results.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(token)


@contextmanager
def progress(title: str) -> Iterator[Callable[..., None]]:
    """Yields `show(done, total, note="")`: a bar on a terminal, occasional lines in a log."""
    note_column = TextColumn("{task.fields[note]}", markup=False)
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, note_column, console=stderr, disable=not stderr.is_terminal) as bar:
        task, logged = bar.add_task(title, total=None, note=""), 0.0

        def show(done: int, total: int, note: str = "") -> None:
            nonlocal logged
            bar.update(task, completed=done, total=total, note=note)
            if bar.disable and (done == total or time.monotonic() - logged > _LOG_EVERY_SECONDS):
                logged = time.monotonic()
                say(f"{title}: {done}/{total} {note}")

        yield show
