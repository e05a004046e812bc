"""Steps in a layer's activations that stand for one standard deviation more of a concept."""

import numpy as np

from histolens.explain.design import centred_within, safe_ratio
from histolens.explain.ridge import Ridge


def pattern_steps(
    features: np.ndarray,
    values: np.ndarray,
    strata: np.ndarray,
    rows: np.ndarray,
    others: np.ndarray,
) -> np.ndarray:
    """(2, r, C): how the activations move with each concept (Haufe et al. 2014).

    First by simple regression of the activations on the concept, then with `others` held fixed.
    """
    readers = np.zeros((2, len(features), values.shape[1]))
    readers[:, rows] = _unit_responses(centred_within(values[rows], strata[rows]), others)
    return features.T @ readers


def regression_steps(
    features: np.ndarray,
    values: np.ndarray,
    strata: np.ndarray,
    rows: np.ndarray,
    others: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """(2, r, C): the shortest step that raises the regression's estimate of each concept by one.

    First along the concept vector, then leaving the estimates of `others` unchanged.
    """
    weights = Ridge.of(features[rows]).weights(
        centred_within(values[rows], strata[rows]), penalties
    )
    return _unit_responses(weights, others)


def _unit_responses(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each column, the shortest vector whose product with it is 1; then the shortest whose
    product with the remaining `others` is also 0."""
    lengths = np.linalg.norm(vectors, axis=0)
    units = safe_ratio(vectors, lengths)
    held = units[:, others]
    dual = held @ np.linalg.pinv(held.T @ held, 1e-10, hermitian=True)
    rest = units - dual @ (held.T @ units)
    left_over = (rest**2).sum(axis=0)
    adjusted = safe_ratio(rest, left_over * (left_over > 1e-10))
    adjusted[:, others] = dual
    return safe_ratio(np.stack([units, adjusted]), lengths)
