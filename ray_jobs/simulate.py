"""`pvdx simulate`: a dataset of drawn defects, or of class-matched pairs."""

from collections.abc import Iterator, Sequence

from pvdx.data.dataset import Dataset, Sample
from pvdx.data.writer import write_dataset
from pvdx.outputs import claim
from pvdx.simulate import Simulation, clean_cells, taxonomy
from pvdx.simulate.pairing import class_paired
from pvdx.storage import Location
from ray_jobs.console import progress
from ray_jobs.tasks import spread

_WORTH_RAY = 1000
"""Fewer samples than this are drawn in about the time that Ray takes to start."""


def simulate(
    out: str | Location, count: int, simulation: Simulation, backgrounds: Dataset | None = None
) -> Dataset:
    out = Location.of(out)
    orders = simulation.orders(count, clean_cells(backgrounds) if backgrounds else ())

    def drawn() -> Iterator[Sample]:
        with progress("Drawing") as show:
            for done, sample in enumerate(spread(simulation.draw, orders, 50, count >= _WORTH_RAY)):
                show(done + 1, count)
                yield sample

    with claim(out, "simulate"):
        return write_dataset(
            out,
            drawn(),
            taxonomy=taxonomy(simulation.el_only),
            unit="cell",
            provenance="simulated",
            credit=backgrounds.info.credit if backgrounds else "",
            sources=[
                f"defects drawn on {backgrounds.location if backgrounds else 'procedural cells'}"
            ],
        )


def pair(out: str | Location, datasets: Sequence[Dataset], seed: int = 0) -> Dataset:
    out, first = Location.of(out), datasets[0].info
    is_real = all(dataset.info.provenance == "real" for dataset in datasets)
    credits = dict.fromkeys(dataset.info.credit for dataset in datasets if dataset.info.credit)
    with claim(out, "simulate"):
        return write_dataset(
            out,
            class_paired(datasets, seed),
            taxonomy=first.taxonomy,
            unit=first.unit,
            provenance="class-paired" if is_real else "simulated, class-paired",
            credit="; ".join(credits),
            sources=[str(dataset.location) for dataset in datasets],
        )
