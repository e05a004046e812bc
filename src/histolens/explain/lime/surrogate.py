"""LIME's weighted linear model, with standard errors and its fit to unseen perturbations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

_KERNEL_WIDTH = 0.25
# Of the largest weight. Segments closer than this are as good as tied, in whichever order.
_TIE = 0.1


def proximity(kept: np.ndarray) -> np.ndarray:
    """``exp(-d² / 2σ²)``, where d is the cosine distance from keeping every segment."""
    distance = 1 - np.sqrt(kept.mean(axis=-1))
    return np.exp(-0.5 * (distance / _KERNEL_WIDTH) ** 2)


@dataclass(frozen=True)
class Fit:
    """`spread` is the outputs' standard deviation; `freedom` that of Student's t for a weight."""

    weights: np.ndarray
    stderr: np.ndarray
    fidelity: float
    spread: float
    samples: int
    freedom: int

    @property
    def margins(self) -> np.ndarray:
        """Half the width of each weight's 95 % interval."""
        return stdtrit(self.freedom, 0.975) * self.stderr

    @property
    def p_values(self) -> np.ndarray:
        return 2 * stdtr(self.freedom, -np.abs(self.weights) / np.maximum(self.stderr, 1e-150))

    def is_stable(self, top: int) -> bool:
        """Whether no other segment may, at 95 %, clearly outweigh one of the `top` largest."""
        sizes = np.abs(self.weights)
        best, rest = np.split(np.argsort(-sizes), [top])
        doubt = stdtrit(self.freedom, 0.95) * np.hypot(self.stderr[best, None], self.stderr[rest])
        return bool((sizes[rest] + doubt <= sizes[best, None] + _TIE * sizes.max()).all())


class Surrogate:
    """Gathers perturbations in independent draws of one or two, and keeps a bit for each segment.

    The weights w minimise ``Σ proximity · (output - intercept - w · kept)² + ridge · |w|²``.
    """

    def __init__(self, segments: int, ridge: float) -> None:
        self._penalty = np.r_[np.full(segments, ridge), 0]
        self._gram = np.diag(self._penalty)
        self._products = np.zeros(segments + 1)
        self._batches: list[tuple[np.ndarray, np.ndarray]] = []
        self._origin = 0.0
        self.samples = 0

    def add(self, kept: np.ndarray, outputs: np.ndarray) -> None:
        """Take (draws, size, segments) booleans and their (draws, size) outputs."""
        if not self.samples:  # measured from one of them, constant outputs give exactly 0
            self._origin = outputs.flat[0]
        self._batches.append((np.packbits(kept, axis=-1), outputs))
        self.samples += outputs.size
        design, target = self._weighted(kept, outputs)
        design = design.reshape(outputs.size, -1)
        self._gram += design.T @ design
        self._products += target.ravel() @ design

    def _weighted(self, kept: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        root = np.sqrt(proximity(kept))
        design = np.dstack([kept - 0.5, np.ones(outputs.shape)])
        design *= root[..., None]
        return design, (outputs - self._origin) * root

    def _replay(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for bits, outputs in self._batches:
            yield self._weighted(np.unpackbits(bits, -1, len(self._gram) - 1), outputs)

    def fit(self, rounding: float = 0) -> Fit:
        """Solve, and judge each draw by the model fitted to all the others.

        The variance is Bell and McCaffrey's sandwich over draws, which allows for a pair's
        dependence and for uneven residuals. The ridge's known pull towards 0 is added to it.
        So is the outputs' `rounding`, as if all of it were a bias shared by the weights.
        """
        inverse = np.linalg.inv(self._gram)
        solution = inverse @ self._products
        variance = (inverse @ (self._penalty * solution)) ** 2
        variance += 4 * rounding**2 / (len(solution) - 1)
        mean = self._products[-1] / self._gram[-1, -1]
        missed = total = 0.0
        draws = 0
        for design, target in self._replay():
            pull = (design.reshape(target.size, -1) @ inverse).reshape(design.shape)
            leverage, axes = np.linalg.eigh(pull @ design.swapaxes(1, 2))
            room = np.maximum(1 - leverage, 1e-9)
            residual = np.einsum("dij,di->dj", axes, target - design @ solution)
            widened = np.einsum("dij,dj->di", axes, residual / np.sqrt(room))
            variance += ((widened[:, None] @ pull)[:, 0] ** 2).sum(axis=0)
            missed += ((residual / room) ** 2).sum()
            total += ((target - mean * design[..., -1]) ** 2).sum()
            draws += len(target)
        return Fit(
            weights=solution[:-1],
            stderr=np.sqrt(variance[:-1]),
            fidelity=float(1 - missed / total) if total else 0.0,
            spread=float(np.sqrt(total / self._gram[-1, -1])),
            samples=self.samples,
            freedom=draws - len(solution),
        )
