"""Verdicts against the truth, on networks trained on phantoms with planted factors.

python -m benchmarks.planted_study [--development]

The defaults were chosen on the development scenarios. The others are for reporting only.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
import torch
from scipy.stats import ttest_1samp

from benchmarks.peers import captum_tcav
from benchmarks.scenarios import build_scenario, random_phantom

DEVELOPMENT, FRESH = range(12), range(1000, 1024)
LAYER = "layer3"
ALPHA, NEGLIGIBLE, CAPTUM_REPETITIONS = 0.01, 0.1, 10


def our_calls(scenario, scores, method):
    found = scenario.truth.merge(scores)
    call = found["verdict"].map({"raises": 1, "lowers": -1}).fillna(0)
    covered = found["response"].between(found["adjusted_low"], found["adjusted_high"])
    return found.assign(method=method, call=call, covered=covered)


def published_calls(scenario, scores):
    found = scenario.truth.merge(scores[scores["layer"] == LAYER])
    call = np.sign(found["published_br"]) * (found["published_p_br"] < ALPHA)
    return found.assign(method="published protocol", call=call)


def captum_calls(scenario):
    """Repetitions on random sets of 300 windows, then a t-test against 0.5 with Bonferroni."""
    classifier, concepts = scenario.classifier, scenario.truth["concept"]
    windows, test = (
        classifier.preprocessing(part.images, classifier.device)
        for part in (scenario.windows, scenario.test)
    )
    repeated = []
    for seed in range(CAPTUM_REPETITIONS):
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002 - captum's classifier draws from the global state
        measures = scenario.measures[concepts].sample(300, random_state=seed)
        scores = captum_tcav(
            classifier.network, [LAYER], windows[measures.index.tolist()], measures, test
        )
        repeated.append([scores[LAYER, concept] - 0.5 for concept in concepts])
    # Jitter far below any score, so that repetitions that all agree have a t statistic.
    repeated += 1e-6 * np.linspace(-1, 1, CAPTUM_REPETITIONS)[:, None]
    call = np.sign(repeated.mean(axis=0)) * (
        ttest_1samp(repeated, 0).pvalue * len(concepts) < ALPHA
    )
    return scenario.truth.assign(method="captum TCAV", layer=LAYER, call=call)


def tally(calls):
    moves, sign = calls["response"].abs() >= NEGLIGIBLE, np.sign(calls["response"])
    planted, right, called = calls["role"] == "planted", calls["call"] == sign, calls["call"] != 0
    events = {
        "planted found": right[planted & moves],
        "decoys that move found": right[~planted & moves],
        "wrong sign": (called & ~right)[moves],
        "inert free called": called[~moves & (calls["role"] == "free decoy")],
        "inert correlated called": called[~moves & (calls["role"] == "correlated decoy")],
        "interval covers": calls["covered"].dropna(),
    }
    return pd.Series({name: f"{int(hits.sum())}/{len(hits)}" for name, hits in events.items()})


def calls_for(scenario, development):
    if development:
        for pooling, direction in itertools.product(("mean", "flatten"), ("pattern", "regression")):
            choice = {
                "pooling": pooling,
                "direction": direction,
                "repetitions": 0,
                "untrained": False,
            }
            found = scenario.analyse(layers=None if pooling == "mean" else [LAYER], **choice)
            yield our_calls(scenario, found.scores, f"{pooling}, {direction}")
    else:
        scores = scenario.analyse(untrained=False).scores
        yield our_calls(scenario, scores, "histolens")
        yield published_calls(scenario, scores)
        yield captum_calls(scenario)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--save", help="a CSV file for every call")
    arguments = parser.parse_args()
    tables = []
    for seed in DEVELOPMENT if arguments.development else FRESH:
        print(f"Scenario {seed}", flush=True)
        scenario = build_scenario(random_phantom(seed))
        tables += [table.assign(seed=seed) for table in calls_for(scenario, arguments.development)]
    calls = pd.concat(tables, ignore_index=True)
    if arguments.save:
        calls.to_csv(arguments.save, index=False)
    print(calls.groupby(["method", "layer"]).apply(tally).to_string())


if __name__ == "__main__":
    main()
