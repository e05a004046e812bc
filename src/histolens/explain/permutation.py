"""Permutation tests that keep each tile whole.

A concept is split into each block's mean and its windows' deviations from that mean. If the concept
means nothing, the means can trade places within a stratum and each block's deviations can change
sign. That needs no equal sizes, and keeps whatever spatial pattern a tile has.
"""

import math
from collections.abc import Iterator

import numpy as np

from histolens.explain.design import Design, centred_within, safe_ratio
from histolens.explain.ridge import Ridge

_FEWEST_DRAWS = 5_000
_SMOOTHING = 0.1


class Permutations:
    """The same draws serve every concept and layer, as the maximum statistic requires."""

    def __init__(self, design: Design, alpha: float, seed: int) -> None:
        self._design = design
        rng = np.random.default_rng([seed, 1])
        self.count = max(_FEWEST_DRAWS, math.ceil(20 / alpha))
        shape = (self.count, design.blocks.max() + 1)
        self._keys, self._signs = rng.random(shape), rng.choice([-1.0, 1.0], shape)
        self._keys[0], self._signs[0] = np.linspace(0, 0.5, shape[1]), 1  # the data as they are
        self._orders: dict[bytes, np.ndarray] = {}

    def encoding(self, ridge: Ridge, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(C, draws): how well each block's concept is predicted from the other blocks.

        The statistic is ``yᵀ H y / yᵀ y`` for a ridge hat matrix H with its own-block entries zeroed.
        """
        power = ridge.singular**2
        smoother = ridge.left * np.sqrt(
            power / (power + _SMOOTHING * power.sum() / max(len(power), 1))
        )
        statistics = []
        for parts, draws, total in self._draws(smoother, rows, columns):
            blocks = len(parts) // 2
            products = parts @ parts.T * np.tile(1 - np.eye(blocks), (2, 2))
            statistics.append(safe_ratio(np.einsum("ij,ij->i", draws @ products, draws), total))
        return np.array(statistics)

    def association(self, output: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(C, draws): the size of each concept's correlation with an output, up to a factor."""
        found = self._draws(output[rows, None] - output[rows].mean(), rows, columns)
        return np.array([safe_ratio((d @ parts[:, 0]) ** 2, total) for parts, d, total in found])

    def _draws(
        self, features: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each concept y: ``parts`` and ``draws`` whose product is ``yᵀ features``, and ``yᵀ y``."""
        design = self._design
        present, first, block = np.unique(
            design.blocks[rows], return_index=True, return_inverse=True
        )
        members = (block == np.arange(len(present))[:, None]).astype(float)
        sizes, strata = members.sum(axis=1), design.strata[rows][first]
        order, signs = self._order(present, strata), self._signs[:, present]
        same_stratum = (strata[:, None] == strata) * sizes[:, None]
        centring = np.eye(len(present)) - same_stratum / same_stratum.sum(axis=0)
        block_totals = members @ features

        for values in centred_within(design.values[np.ix_(rows, columns)], design.strata[rows]).T:
            means = members @ values / sizes
            deviations = values - means[block]
            within = deviations @ deviations
            # A small block's mean is noisier, so means trade places in units of their own spread.
            noise = within / max(len(rows) - len(present), 1) / sizes
            spread = np.sqrt(max(means.var() - noise.mean(), 0) + noise)
            drawn = (safe_ratio(means, spread)[order] * spread) @ centring
            parts = np.vstack([block_totals, (members * deviations) @ features])
            yield parts, np.hstack([drawn, signs]), drawn**2 @ sizes + within

    def _order(self, present: np.ndarray, strata: np.ndarray) -> np.ndarray:
        # Blocks are numbered stratum by stratum, so sorting never moves one out of its stratum.
        if present.tobytes() not in self._orders:
            self._orders[present.tobytes()] = np.argsort(self._keys[:, present] + strata, axis=1)
        return self._orders[present.tobytes()]


def standardised(statistics: np.ndarray) -> np.ndarray:
    """Each test's draws as ranks, so that a heavy-tailed test cannot rule the maximum over tests.

    The z-score breaks ties between tests, or many tests would need very many draws.
    """
    centred = statistics - statistics.mean(axis=1, keepdims=True)
    spread = centred.std(axis=1, keepdims=True)
    z = safe_ratio(
        centred, spread * (spread > 1e-9 * np.abs(statistics).max(axis=1, keepdims=True))
    )
    ranks = np.array([np.searchsorted(np.sort(draws), draws - 1e-9) for draws in z])
    return ranks + np.arctan(z) / np.pi


def p_values(observed: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The share of draws, the data as they are among them, that reach each observed score."""
    return (draws >= observed[:, None] - 1e-9).mean(axis=1)
