"""The whole `pvdx inspect` command, reports and all, against a bare loop over the same screen."""

import json
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import command_cost
from pvdx import simulate
from pvdx.data.dataset import Dataset
from pvdx.model_card import find_model

_BARE = """
import json, sys
from pathlib import Path
from pvdx.domain import Picture
from pvdx.images import read_image
from revl.screen import Screen
import torch

screen = Screen.load(Path(sys.argv[1]), "cuda" if torch.cuda.is_available() else "cpu")
files = sorted(Path(sys.argv[2]).iterdir())
for start in range(0, len(files), 64):
    pictures = [Picture(read_image(file).pixels, "el") for file in files[start : start + 64]]
    for prediction in screen.decide(pictures):
        print(prediction.label)
"""


def run(
    model: str = "runs/demo/screen",
    data: str | None = None,
    images: int = 1000,
    workers: int | None = None,
    peer: bool = True,
) -> dict[str, object]:
    """Both sides are new processes. The images are those of --data, or simulated, repeated."""
    samples = Dataset.open(data).stream() if data else simulate.samples(64, size=300, el_only=True)
    with TemporaryDirectory() as scratch, find_model(model).reading() as screen:
        cells, out = Path(scratch, "cells"), Path(scratch, "out")
        cells.mkdir()
        originals = [sample.images["el"] for sample in islice(samples, images)]
        for number, image in zip(range(images), cycle(originals)):
            if number < len(originals):
                (cells / f"{number:06d}.png").write_bytes(image)
            else:
                (cells / f"{number:06d}.png").hardlink_to(
                    cells / f"{number % len(originals):06d}.png"
                )
        pool = [] if workers is None else ["--workers", str(workers)]
        ours = command_cost(
            ["-m", "ray_jobs", "inspect", cells, "--model", screen, "--out", out, *pool]
        )
        result: dict[str, object] = {
            "images": images,
            "images_per_second": round(images / ours.seconds, 1),
            "seconds": ours.seconds,
            "cpu_seconds": ours.cpu_seconds,
            "command_peak_mb": ours.peak_mb,
        }
        if not peer:
            return result
        bare = command_cost(["-c", _BARE, screen, cells])
        with (out / "findings.jsonl").open() as lines:
            labels = [json.loads(line)["label"] for line in lines]
    same = sum(a == b for a, b in zip(labels, bare.stdout.splitlines(), strict=True))
    return result | {
        "ratio": round(bare.seconds / ours.seconds, 2),
        "peer_seconds": bare.seconds,
        "peer_cpu_seconds": bare.cpu_seconds,
        "same_labels": same,
        "agree": same >= 0.99 * images,
    }
