"""The errors and the fidelity, against slow versions and against exact long-run weights."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, Ridge

from histolens.explain.lime.options import ExplanationOptions
from histolens.explain.lime.sampling import sample_and_fit
from histolens.explain.lime.surrogate import Surrogate, proximity

SEGMENTS = 12
SLOPES = np.random.default_rng(0).normal(size=SEGMENTS)


def respond(kept):
    return expit((kept - 0.5) @ SLOPES + 2 * kept[:, 0] * kept[:, 1] - kept[:, 2] * kept[:, 3])


@pytest.mark.parametrize("size", [1, 2])
def test_fidelity_is_that_of_refitting_without_each_draw(size):
    kept = np.random.default_rng(0).random((40, size, SEGMENTS)) < 0.5
    rows = kept.reshape(-1, SEGMENTS)
    outputs, near = respond(rows), proximity(rows)
    surrogate = Surrogate(SEGMENTS, 1.0)
    for half in slice(0, 20), slice(20, 40):
        surrogate.add(kept[half], outputs.reshape(40, size)[half])
    predicted = np.empty(len(rows))
    for held in np.arange(len(rows)) // size == np.arange(40)[:, None]:
        predicted[held] = Ridge(1).fit(rows[~held], outputs[~held], near[~held]).predict(rows[held])
    total = near @ (outputs - np.average(outputs, weights=near)) ** 2
    assert surrogate.fit().fidelity == pytest.approx(1 - near @ (outputs - predicted) ** 2 / total)


@pytest.fixture(scope="module")
def long_run():
    every = np.array(list(product([False, True], repeat=SEGMENTS)))
    return LinearRegression().fit(every, respond(every), proximity(every)).coef_


def fits(**options):
    return [
        sample_and_fit(respond, SEGMENTS, ExplanationOptions(seed=seed, **options))
        for seed in range(150)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"samples": 42},
        {"samples": 400},
        {"samples": 400, "engine": "independent"},
        {"samples": 4000, "until_stable": True},
    ],
)
def test_intervals_cover_the_long_run_weights(long_run, options):
    covered = [np.abs(fit.weights - long_run) <= fit.margins for fit in fits(**options)]
    assert 0.92 <= np.mean(covered) <= 0.98


def test_pairs_are_more_precise_than_independent_draws(long_run):
    paired, independent = (
        np.mean([(fit.weights - long_run) ** 2 for fit in fits(samples=300, engine=engine)])
        for engine in ("paired", "independent")
    )
    assert paired < 0.8 * independent
