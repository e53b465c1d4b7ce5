"""`pvdx inspect` on a very long simulated flight: its memory, and resuming after a kill."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import command_cost
from pvdx.flight.camera import to_gps, to_metres
from pvdx.flight.simulate.flight import SimulatedFlight
from pvdx.inspection.review.folder import JOURNAL

_BLOCK = SimulatedFlight(faults={(2, 0, 5): ("cell", 12)})
_BLOCKS_IN_A_LINE, _BLOCK_PITCH_M = 16, 70


def run(
    frames: int = 10_000, kill_after: float = 0, workers: int | None = None
) -> dict[str, object]:
    """One block of a plant, with one hot cell, is repeated over the site. Each frame takes 1.3 MB.

    With --kill-after, a first run is killed after so many seconds, and the second one is measured.
    """
    with TemporaryDirectory() as scratch:
        flight, out = Path(scratch, "flight"), Path(scratch, "out")
        blocks = _write(flight, frames)
        arguments: list[str | Path] = ["-m", "ray_jobs", "inspect", flight, "--out", out, "--json"]
        arguments += [] if workers is None else ["--workers", str(workers)]
        if kill_after:
            with subprocess.Popen([sys.executable, *arguments]) as first:
                time.sleep(kill_after)
                first.kill()
        pages = len(list((out / JOURNAL).glob("*.parquet")))
        cost = command_cost(arguments)
        with (out / "modules.jsonl").open() as lines:
            levels = [json.loads(line)["severity"]["level"] for line in lines]
        return {
            "frames": len(list(flight.iterdir())),
            "journal_pages_before": pages,
            "frames_reused": json.loads(cost.stdout)["reused"],
            "seconds": cost.seconds,
            "cpu_seconds": cost.cpu_seconds,
            "peak_mb": cost.peak_mb,
            "driver_peak_mb": cost.own_peak_mb,
            "true_modules": blocks * len(_BLOCK.tables) * _BLOCK.rows * _BLOCK.columns,
            "modules": len(levels),
            "true_faults": blocks,
            "flagged": sum(level != "none" for level in levels),
            "page_mb": (out / "report.html").stat().st_size // 10**6,
        }


def _write(folder: Path, count: int) -> int:
    """Whole blocks, until there are at least `count` frames. Returns how many."""
    folder.mkdir()
    frames = list(_BLOCK.frames())
    blocks = -(-count // len(frames))
    for block in range(blocks):
        shift = np.multiply(divmod(block, _BLOCKS_IN_A_LINE)[::-1], _BLOCK_PITCH_M)
        later = timedelta(seconds=2 * block * len(frames))
        for number, frame in enumerate(frames, block * len(frames)):
            gps = to_gps(to_metres(frame.pose.gps, _BLOCK.origin) + shift, _BLOCK.origin)
            pose = frame.pose.model_copy(update={"gps": tuple(gps.tolist())})
            moved = replace(frame, pose=pose, time=frame.time + later)
            (folder / f"DJI_{number:05}_T.tif").write_bytes(moved.encoded())
    return blocks
