"""A small Gaussian process, refitted a little for each suggestion.

Its kernel adds a quadratic trend, a smooth term, a rough term and noise, with one length for each
axis. Their weights, and the warp of the values, are those under which the results are likeliest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.spatial.distance import cdist

from tune_spaces.optimisers.cube import Array, Cube

# Logarithms of: the linear, quadratic, smooth, rough and noise variances, and how many times
# shorter the rough term is than the smooth one. Each has a normal prior, and bounds.
_PRIOR_MEAN = np.array([-1.0, -1.0, 0.0, -5.0, -3.0, 1.5])
_PRIOR_SD = np.array([2.5, 2.5, 2.5, 3.0, 3.0, 0.5])
_LOWEST = np.array([-12.0, -12.0, -16.0, -20.0, -20.0, 0.7])
_HIGHEST = np.array([6.0, 6.0, 6.0, 2.0, 1.0, 3.0])
_LOG_LENGTH, _COMMON_SD, _OWN_SD, _LENGTH_REACH = -0.7, 0.8, 0.7, 3.5
_FIT_STEPS = 3

Warps = Sequence[tuple[float, float]]
"""Box-Cox powers, each with a shift in units of the median's distance from the best value."""
UNWARPED: Warps = [(1, 1)]
WARPS: Warps = [(2, 0.3), (2, 1.5), (0.75, 0.3), (0.5, 0.3), (0.5, 1), (0, 0.3), (0, 1), (-1, 1)]


def box_cox(values: Array, warps: Warps) -> tuple[Array, Array]:
    """Standardised values under each warp, in columns, and the log of each warp's Jacobian."""
    above = values / max(np.abs(values).max(), 1e-300)
    above -= above.min()
    typical = np.median(above[above > 0]) if above.any() else 1.0
    power, shift = np.transpose(warps)
    logs = np.log(np.minimum(above, 1e9 * typical)[:, None] / typical + shift)
    warped = np.where(power == 0, logs, np.expm1(power * logs) / np.where(power == 0, 1, power))
    spread = np.maximum(warped.std(axis=0), 1e-12)
    jacobian = ((power - 1) * logs - np.log(spread)).sum(axis=0)
    return (warped - warped.mean(axis=0)) / spread, jacobian


@dataclass(frozen=True)
class _Frame:
    """Coordinates centred and zoomed on the results, with a column for each category."""

    axis: np.ndarray
    category: Array
    """The snapped coordinate that a column stands for; NaN on an ordered axis."""
    centre: Array
    scale: Array

    @classmethod
    def around(cls, cube: Cube, points: Array) -> "_Frame":
        columns = [
            (n, category)
            for n, axis in enumerate(cube.axes)
            for category in ([np.nan] if axis.ordered else np.unique(points[:, n]))
        ]
        axis, category = map(np.array, zip(*columns, strict=True))
        extent = (
            max(np.ptp(points[:, cube.ordered], axis=0).mean(), 1e-9) if any(cube.ordered) else 1
        )
        scale = np.where(np.isnan(category), 1 / extent, 0.5) / np.sqrt(cube.size)
        plain = cls(axis, category, np.zeros(len(axis)), np.ones(len(axis)))
        return cls(axis, category, plain.place(points).mean(axis=0), scale)

    def place(self, points: Array) -> Array:
        columns = points[:, self.axis]
        features = np.where(np.isnan(self.category), columns, columns == self.category)
        return (features - self.centre) * self.scale


class _Kernel:
    """Between two sets of points that are already divided by the lengths."""

    def __init__(self, weights: Array, left: Array, right: Array) -> None:
        self.linear, self.quadratic, self.smooth, self.rough, _, self.ratio = weights
        self.dot, self.near = left @ right.T, np.sqrt(5) * cdist(left, right)
        self.far = np.minimum(self.ratio * self.near, 50)
        self.near_decay, self.far_decay = np.exp(-np.minimum(self.near, 50)), np.exp(-self.far)
        self.terms = (
            self.linear * self.dot,
            self.quadratic * self.dot**2,
            self.smooth * (1 + self.near + self.near**2 / 3) * self.near_decay,  # Matérn 5/2
            self.rough * (1 + self.far) * self.far_decay,  # Matérn 3/2
        )
        self.matrix: Array = sum(self.terms[1:], start=1 + self.terms[0])

    def gradient(self, pull: Array, points: Array) -> tuple[Array, float, Array]:
        """Of sum(pull * matrix), by the logs of the variances, the ratio and each length."""
        rough_slope = self.rough * self.far_decay
        smooth_slope = self.smooth / 3 * (1 + self.near) * self.near_decay
        radial = 5 * pull * (smooth_slope + self.ratio**2 * rough_slope)
        trend = pull * (self.linear + 2 * self.quadratic * self.dot)
        lengths = 2 * (radial.sum(axis=1) @ points**2 - ((radial + trend) @ points * points).sum(0))
        variances = np.array([np.vdot(pull, term) for term in self.terms])
        return variances, -float(np.vdot(pull, rough_slope * self.far**2)), lengths


class Surrogate:
    """Predictions are in warped, standardised units."""

    def __init__(self, cube: Cube, warps: Warps = UNWARPED) -> None:
        self.cube, self._warps = cube, warps
        self._logs = np.append(_PRIOR_MEAN, np.full(cube.size, _LOG_LENGTH))
        self._strides = np.full_like(self._logs, 0.3)
        self._signs = np.zeros_like(self._logs)

    def fit(self, points: Array, values: Array, unknown: Array) -> None:
        """`unknown` points are taken to score as predicted, so that no doubt is left at them."""
        self._frame = _Frame.around(self.cube, points)
        warps, jacobians = box_cox(values, self._warps)
        for _ in range(_FIT_STEPS):
            placed = self._place(points)
            kernel, whitener = self._factor(placed)
            misfit = np.maximum(((whitener @ warps) ** 2).sum(axis=0), 1e-300)
            likelihoods = jacobians - len(values) / 2 * np.log(misfit)
            self.targets = warps[:, likelihoods.argmax()]
            self.log_likelihood = likelihoods.max() + np.log(whitener.diagonal()).sum()
            self._climb(self._gradient(kernel, whitener, placed))

        self._known = self._place(np.vstack([points, unknown]))
        kernel, self._whitener = self._factor(self._known, exact=len(unknown))
        # The whitener is triangular, so its corner is that of the results alone.
        corner = self._whitener[: len(values), : len(values)]
        self._coefficients = corner.T @ (corner @ self.targets)
        self.fitted = kernel.matrix[:, : len(values)] @ self._coefficients
        """The prediction, free of noise, at each of `points` and then of `unknown`."""

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation."""
        placed = self._place(points)
        kernel = _Kernel(self._weights, placed, self._known)
        square = (placed**2).sum(axis=1)
        prior = 1 + kernel.linear * square + kernel.quadratic * square**2
        explained = ((kernel.matrix @ self._whitener.T) ** 2).sum(axis=1)
        variance = np.maximum(prior + kernel.smooth + kernel.rough - explained, 1e-14)
        return kernel.matrix[:, : len(self.targets)] @ self._coefficients, np.sqrt(variance)

    @property
    def _weights(self) -> Array:
        return np.exp(self._logs[: len(_PRIOR_MEAN)])

    def _place(self, points: Array) -> Array:
        return self._frame.place(points) / np.exp(self._logs[len(_PRIOR_MEAN) + self._frame.axis])

    def _factor(self, placed: Array, exact: int = 0) -> tuple[_Kernel, Array]:
        """The kernel, and the inverse of its Cholesky factor. The last `exact` have no noise."""
        kernel = _Kernel(self._weights, placed, placed)
        noise = self._weights[4] * (np.arange(len(placed)) < len(placed) - exact)
        covariance = kernel.matrix + np.diag(noise + 1e-11 * kernel.matrix.max())
        return kernel, dtrtri(cholesky(covariance, lower=True, check_finite=False), lower=1)[0]

    def _gradient(self, kernel: _Kernel, whitener: Array, placed: Array) -> Array:
        """Of the log posterior, by `_logs`."""
        precision = whitener.T @ whitener
        alpha = precision @ self.targets
        pull = (np.outer(alpha, alpha) - precision) / 2
        variances, ratio, columns = kernel.gradient(pull, placed)
        weights, lengths = np.split(self._logs, [len(_PRIOR_MEAN)])
        by_weights = np.append(variances, [self._weights[4] * pull.trace(), ratio])
        by_lengths = np.bincount(self._frame.axis, columns)
        common = (lengths.mean() - _LOG_LENGTH) / _COMMON_SD**2 / len(lengths)
        return np.append(
            by_weights - (weights - _PRIOR_MEAN) / _PRIOR_SD**2,
            by_lengths - (lengths - lengths.mean()) / _OWN_SD**2 - common,
        )

    def _climb(self, gradient: Array) -> None:
        """One step of Rprop, which needs no line search and goes on from the last fit."""
        agreement = np.sign(gradient) * self._signs
        growth = np.select([agreement > 0, agreement < 0], [1.3, 0.5], 1)
        self._strides = (self._strides * growth).clip(0.02, 0.7)
        self._signs = np.where(agreement < 0, 0, np.sign(gradient))
        weights, lengths = np.split(self._logs + self._signs * self._strides, [len(_PRIOR_MEAN)])
        reach = _LOG_LENGTH - _LENGTH_REACH, _LOG_LENGTH + _LENGTH_REACH
        self._logs = np.append(weights.clip(_LOWEST, _HIGHEST), lengths.clip(*reach))
