"""Linking a flight's frames, pair by pair: which modules they share, and where each was taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import KDTree

from pvdx.flight.camera import to_metres
from pvdx.flight.outlines.tables import Indices, groups
from pvdx.flight.tracking.adjustment import GPS_ERROR_M, Cameras, Pair, adjust
from pvdx.flight.tracking.features import GroundFeatures, GroundMatch, match_ground
from pvdx.flight.tracking.geometry import Complex, FrameGeometry, as_complex, as_points
from pvdx.flight.tracking.matching import ModuleMatch, match_modules

_SURE = 2.5
"""The margin from which a match of two frames is taken at once."""
_OTHER_PASSES = 3
"""How many frames each is compared with, besides those just before and after it."""


@dataclass
class FrameLinker:
    """`frames` are in the order flown and all show modules. All have a pose, or none has."""

    frames: Sequence[FrameGeometry]
    features: Callable[[int], GroundFeatures]
    ground: dict[Pair, GroundMatch] = field(default_factory=dict)
    matches: dict[Pair, ModuleMatch] = field(default_factory=dict)
    parallax: float | None = None
    cameras: Cameras | None = None

    def link(self) -> None:
        self.features = lru_cache(64)(self.features)
        following = [(i, i + 1) for i in range(len(self.frames) - 1)]
        self._register(following)
        self._settle(following)
        others = self._overlapping() if self.cameras else [(a, b + 1) for a, b in following[:-1]]
        self._register(others)
        self._adjust()
        self._settle(others)

    @cached_property
    def origin(self) -> tuple[float, float] | None:
        return self.frames[0].pose.gps if self.frames[0].pose else None

    def oriented(self) -> np.ndarray:
        """For each frame, whether a compass or the path of the frames linked to it gives north."""
        assert self._noted
        _, firsts = np.unique(self._linked, return_index=True)
        flown = np.abs(self._noted.positions - self._noted.positions[firsts][self._linked])
        return np.isin(self._linked, self._linked[self._headed | (flown > 10 * GPS_ERROR_M)])

    def _register(self, pairs: Sequence[Pair]) -> None:
        for a, b in pairs:
            frames = self.frames[a], self.frames[b]
            if self._near(a, b) and (
                found := match_ground(frames, (self.features(a), self.features(b)))
            ):
                self.ground[a, b] = found

    def _near(self, a: int, b: int) -> bool:
        if self._noted is None:
            return True
        apart = abs(self._noted.positions[a] - self._noted.positions[b])
        return bool(apart < 2 * max(abs(self._noted.scales[[a, b]])))

    def _settle(self, pairs: Sequence[Pair]) -> None:
        """Sure matches first: they tighten the cameras, which makes more of the rest sure."""
        if self.cameras is None:
            self._adjust()
        for least in (2 * _SURE, _SURE, 0):
            before = len(self.matches)
            for pair in pairs:
                match = None if pair in self.matches else self._match(*pair)
                if match and match.margin >= least:
                    self.matches[pair] = match
            if len(self.matches) > before:
                self._learn_parallax()
                self._adjust()

    def _match(self, a: int, b: int) -> ModuleMatch | None:
        first, second = self.frames[a], self.frames[b]
        if ground := self.ground.get((a, b)):
            error = 0.08 * second.module_side + 0.025 * abs(ground.shift)
            shift = ground.shift * (self.parallax or second.parallax)
            return match_modules(first, second, ground.turn, shift, error)
        if self.cameras is None or not (self._headed[[a, b]].all() and self._near(a, b)):
            return None
        error = GPS_ERROR_M * (0.25 if self._linked[a] == self._linked[b] else 0.7)
        turn, shift = self.cameras.between(a, b)
        return match_modules(first, second, turn, shift, error / abs(self.cameras.scales[b]))

    def _ties(self, pair: Pair) -> Complex:
        pairs = self.matches[pair].pairs
        return np.column_stack([self.frames[f].centres[pairs[:, i]] for i, f in enumerate(pair)])

    def _learn_parallax(self) -> None:
        """Modules are nearer than the ground, so they move farther from frame to frame."""
        ratios = [
            ((self._ties(pair).mean(0) @ (-ground.turn, 1)) / ground.shift).real
            for pair, ground in self.ground.items()
            if pair in self.matches and abs(ground.shift) > self.frames[pair[1]].module_side
        ]
        self.parallax = float(np.median(ratios)) if len(ratios) >= 3 else None

    @cached_property
    def _headed(self) -> np.ndarray:
        return np.array([bool(f.pose and f.pose.yaw is not None) for f in self.frames])

    @cached_property
    def _noted(self) -> Cameras | None:
        if self.origin is None:
            return None
        places = to_metres([frame.pose.gps for frame in self.frames if frame.pose], self.origin)
        return Cameras(as_complex(places), np.array([f.distance for f in self.frames], complex))

    def _adjust(self) -> None:
        if self._noted is None:
            return
        ties = {
            (a, b): ground.ties * (self.parallax or self.frames[b].parallax)
            for (a, b), ground in self.ground.items()
        }
        for pair in self.matches:
            tied = self._ties(pair)
            if len(tied) >= 3 or pair not in ties:
                ties[pair] = tied[:: -(-len(tied) // 12)].copy()
        self.cameras = adjust(self._noted, self._headed, ties)
        self._linked = groups(len(self.frames), np.array(list(ties), np.intp))

    def _overlapping(self) -> list[Pair]:
        """Each frame with the one after next, and with the nearest of each other pass."""
        assert self.cameras
        outlines = [
            position + scale * frame.rays(np.array([[0, 0], frame.size], float))
            for frame, position, scale in zip(
                self.frames, self.cameras.positions, self.cameras.scales, strict=True
            )
        ]
        middles, reaches = np.mean(outlines, 1), np.abs(np.diff(outlines)).ravel() * 0.8
        tree = KDTree(as_points(middles))
        pairs = {(a, a + 2) for a in range(len(middles) - 2)}
        for a, middle in enumerate(as_points(middles)):
            near = np.array(tree.query_ball_point(middle, reaches[a], return_sorted=True))
            distances = np.abs(middles[near] - middles[a])
            # A pass comes nearest where the distance stops falling.
            passes = np.split(np.arange(len(near)), _turning_points(near, distances))
            closest = sorted((p[distances[p].argmin()] for p in passes), key=distances.__getitem__)
            others = [b for b in near[closest].tolist() if abs(b - a) > 2]
            pairs |= {(min(a, b), max(a, b)) for b in others[:_OTHER_PASSES]}
        return sorted(pairs)


def _turning_points(near: Indices, distances: np.ndarray) -> Indices:
    rising = np.diff(distances) > 0
    peaks = np.r_[False, rising[:-1] & ~rising[1:]] if len(rising) else rising
    return np.flatnonzero((np.diff(near) > 1) | peaks) + 1
