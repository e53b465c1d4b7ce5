"""Cells so plain that the smallest models can learn them."""

import cv2
import numpy as np

from pvdx.data.dataset import Sample
from pvdx.data.writer import write_dataset
from pvdx.storage import Location
from pvdx.taxonomy import Taxonomy


def drawn_cell(rng, cracked):
    """A bright 64 px cell with two busbars, and a wide dark line if it is cracked."""
    pixels = rng.normal(170, 8, (64, 64)).clip(0, 255).astype(np.uint8)
    pixels[[20, 43]] = 70
    if cracked:
        top, bottom = rng.integers(8, 56, 2).tolist()
        cv2.line(pixels, (top, 0), (bottom, 63), 15, 9)
    return pixels


def drawn_dataset(folder):
    """96 EL cells, `clean` and `crack` in turn: 48 to train on, 24 to validate, 24 to test."""
    rng, revl8 = np.random.default_rng(0), Taxonomy.load("revl8")
    taxonomy = Taxonomy(name="tiny", clean="clean", classes=(revl8["clean"], revl8["crack"]))
    samples = [
        Sample(
            id=f"cell{n}",
            split=split,
            label=taxonomy.names[n % 2],
            group=f"cell{n}",
            source=f"cell{n}.png",
            origin="drawn",
            images={"el": cv2.imencode(".png", drawn_cell(rng, n % 2))[1].tobytes()},
        )
        for n, split in enumerate(["train"] * 48 + ["val"] * 24 + ["test"] * 24)
    ]
    out = Location.of(folder)
    return write_dataset(out, samples, taxonomy=taxonomy, unit="cell", provenance="simulated")
