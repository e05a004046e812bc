"""Deletion and insertion curves (Petsiuk, Das and Saenko 2018), against random order."""

import numpy as np
import pandas as pd

from histolens.explain.lime.response import Response

_STEPS = 10
_RANDOM_ORDERS = 10


def deletion_curves(respond: Response, support: np.ndarray, seed: int) -> pd.DataFrame:
    """Hide, or show, a growing share of the segments, those with the most `support` first."""
    count, rng = len(support), np.random.default_rng(seed)
    rank = np.argsort(np.argsort(-support, kind="stable"))
    shuffled = rng.permuted(np.tile(rank, (_RANDOM_ORDERS, 1)), axis=1)
    shares = np.arange(_STEPS + 1) / _STEPS
    taken = np.rint(shares * count)[:, None]
    # Showing a random share is hiding the rest at random, so one set of orders serves both.
    kept = np.stack([rank >= taken, rank < taken, *(order >= taken for order in shuffled)])
    distinct, places = np.unique(kept.reshape(-1, count), axis=0, return_inverse=True)
    deletion, insertion, *random = respond(distinct)[places.ravel()].reshape(len(kept), -1)
    return pd.DataFrame(
        {
            "deletion": deletion,
            "random_deletion": np.mean(random, axis=0),
            "insertion": insertion,
            "random_insertion": np.mean(random, axis=0)[::-1],
        },
        pd.Index(shares, name="share"),
    )


def curve_gains(curves: pd.DataFrame) -> dict[str, float]:
    """The areas between each curve and its random twin. Above 0, the explanation's order wins."""
    area = curves.apply(np.trapezoid, x=curves.index)
    return {
        "deletion_gain": float(area["random_deletion"] - area["deletion"]),
        "insertion_gain": float(area["insertion"] - area["random_insertion"]),
    }
