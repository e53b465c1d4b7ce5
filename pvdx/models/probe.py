"""A linear classifier on a backbone's features."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

_PENALTY = 100


def fit_linear(
    features: NDArray[np.float32], labels: NDArray[np.int64], classes: int
) -> NDArray[np.float64]:
    """Logistic regression as classes x (features + 1), with the biases last."""
    mean, spread = features.mean(0), features.std(0) + 1e-3
    inputs, truth = np.c_[(features - mean) / spread, np.ones(len(labels))], np.eye(classes)[labels]
    penalties = np.r_[np.full(len(mean), _PENALTY), 0.01]

    def cost(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        layer = flat.reshape(classes, -1)
        log_probabilities = log_softmax(inputs @ layer.T, axis=1)
        loss = (penalties * layer**2).sum() / 2 - (truth * log_probabilities).sum()
        slope = penalties * layer + (np.exp(log_probabilities) - truth).T @ inputs
        return loss, slope.ravel()

    start = np.zeros(classes * inputs.shape[1])
    layer = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x
    layer = layer.reshape(classes, -1)
    weights = layer[:, :-1] / spread
    return np.c_[weights, layer[:, -1] - weights @ mean]
