"""From a survey's measured frames to its physical modules."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from itertools import groupby, pairwise

import numpy as np
from scipy.spatial import KDTree

from pvdx.field.thresholds import Thresholds
from pvdx.flight.camera import to_gps
from pvdx.flight.frame import MeasuredFrame
from pvdx.flight.heat.measure import Readings
from pvdx.flight.heat.patterns import find_pattern, pattern_rise
from pvdx.flight.outlines.tables import Indices, groups
from pvdx.flight.records import FlownModule, FrameCrop, Sighting, SitePlace, ThermalPattern
from pvdx.flight.tracking.layout import addresses
from pvdx.flight.tracking.linking import FrameLinker
from pvdx.flight.tracking.tracks import follow_modules

_NEXT_VISIT = timedelta(hours=10)
_SITE_DEGREES = 0.02


@dataclass(frozen=True, slots=True)
class FrameFile:
    file: str
    time: str | None
    gps: tuple[float, float] | None
    irradiance: float | None


def flown_modules(
    files: Sequence[FrameFile],
    load: Callable[[str], MeasuredFrame],
    limits: Thresholds,
    root: str = "",
) -> Iterator[FlownModule]:
    """Each physical module once. Those whose best sighting is in one frame come together.

    A module that cannot be placed is named after its frame, without `root`.
    """
    flights = _flights(files)
    placed = sum(flight[0].gps is not None for flight in flights)
    for number, flight in enumerate(flights, 1):
        yield from _Flight(flight, load, number, f"F{number}-" * (placed > 1)).modules(limits, root)


def _flights(files: Sequence[FrameFile]) -> list[list[FrameFile]]:
    """Frames of one site and one day, in the order flown. Without a position, those of a folder."""

    def folder(frame: FrameFile) -> str:
        return frame.file.rpartition("/")[0]

    def as_flown(frame: FrameFile) -> tuple[str, str, str]:
        return folder(frame), frame.time or "", re.sub(r"\d+", lambda n: n[0].zfill(20), frame.file)

    located = sorted((frame for frame in files if frame.gps), key=lambda frame: frame.time or "")
    flights: dict[tuple[int, int], list[FrameFile]] = {}
    if located:
        steps = np.round(np.array([frame.gps for frame in located]) / _SITE_DEGREES * 4)
        squares, square_of = np.unique(steps, axis=0, return_inverse=True)
        sites = groups(len(squares), KDTree(squares).query_pairs(4, output_type="ndarray"))
        times = [datetime.fromisoformat(frame.time or "0001-01-01") for frame in located]
        visits = np.cumsum(
            [0, *(later - earlier > _NEXT_VISIT for earlier, later in pairwise(times))]
        )
        for frame, visit, site in zip(located, visits, sites[square_of], strict=True):
            flights.setdefault((visit, site), []).append(frame)
    others = sorted((frame for frame in files if not frame.gps), key=as_flown)
    return [
        *(sorted(flight, key=as_flown) for flight in flights.values()),
        *(list(flight) for _, flight in groupby(others, folder)),
    ]


class _Flight:
    def __init__(
        self,
        files: Sequence[FrameFile],
        load: Callable[[str], MeasuredFrame],
        number: int,
        prefix: str,
    ) -> None:
        self._files, self._number, self._prefix = files, number, prefix
        self._frames, self._in_degrees, readings = [], [], []
        for frame in (load(file.file) for file in files):
            self._frames.append(frame.geometry)
            self._in_degrees.append(frame.in_degrees)
            readings.append(frame.readings)
        self._readings = {
            field.name: np.concatenate([getattr(one, field.name) for one in readings])
            for field in fields(Readings)
        }
        del readings
        counts = [len(frame.quads) for frame in self._frames]
        self._starts, self._frame_of = np.cumsum([0, *counts]), np.repeat(range(len(files)), counts)
        self._places = np.concatenate([f.quads.mean(1) / f.size for f in self._frames])
        linker = FrameLinker(self._frames, lambda index: load(files[index].file).features)
        self._tracks, self._placement = follow_modules(linker)

    def modules(self, limits: Thresholds, root: str) -> Iterator[FlownModule]:
        order = np.argsort(self._tracks, kind="stable")
        ends = np.cumsum([0, *np.bincount(self._tracks)])
        patterns, bests = [], np.zeros(len(ends) - 1, np.intp)
        shared: dict[ThermalPattern, ThermalPattern] = {}
        for track in range(len(bests)):
            own = self._comparable(order[ends[track] : ends[track + 1]])
            scale = limits.thermal.scale(self._files[self._frame_of[own[0]]].irradiance)
            pattern, best = find_pattern(self._readings_of(own), self._places[own], limits, scale)
            patterns.append(shared.setdefault(pattern, pattern))
            bests[track] = own[best]
        site, found = self._placement, {}
        if site and len(placed := np.flatnonzero(site.placed)) > 1:
            found = dict(
                zip(
                    placed.tolist(),
                    addresses(site.quads[placed], site.table_edges[placed]),
                    strict=True,
                )
            )
        taken: set[str] = set()
        for track in np.argsort(bests).tolist():
            best, own = bests[track], order[ends[track] : ends[track + 1]]
            frame = self._frame_of[best]
            crop_name = f"{self._files[frame].file}#{best - self._starts[frame] + 1}"
            name = crop_name.removeprefix(root)
            directions = gps = place = None
            if site and (address := found.get(track)):
                counted = f"{self._prefix}T{address.table}-R{address.row}-M{address.position}"
                name, directions = (
                    f"{counted}-{name}" if counted in taken else counted,
                    address.directions,
                )
                taken.add(counted)
                gps = tuple(to_gps(site.quads[track].mean(0), site.origin).round(8).tolist())
                place = SitePlace(
                    flight=self._number,
                    table=address.table,
                    row=address.row,
                    position=address.position,
                    outline=to_gps(site.quads[track], site.origin).round(8).tolist(),
                    spread_m=round(site.spreads[track], 2),
                )
            rise = None
            if self._in_degrees[frame]:
                rise = pattern_rise(patterns[track], self._readings_of(best))
            sightings = tuple(map(self._sighting, (best, *own[own != best])))
            crop = FrameCrop(sighting=sightings[0], heat=patterns[track])
            yield FlownModule(name, crop_name, crop, sightings, rise, directions, gps, place)

    def _comparable(self, sightings: Indices) -> Indices:
        """Where some frames hold temperatures, palette copies of them have nothing to add."""
        in_degrees = [self._in_degrees[frame] for frame in self._frame_of[sightings]]
        return sightings[in_degrees] if any(in_degrees) else sightings

    def _readings_of(self, sightings: Indices) -> Readings:
        return Readings(**{name: values[sightings] for name, values in self._readings.items()})

    def _sighting(self, index: int) -> Sighting:
        frame = self._frame_of[index]
        return Sighting(
            file=self._files[frame].file,
            corners=self._frames[frame].quads[index - self._starts[frame]].round(1).tolist(),
            glint=self._readings["glint"][index],
        )
