"""The concept scores at the main layer, and what they mean in words."""

import pandas as pd

from histolens.cohorts.image_set import ImageSet
from histolens.errors import listing
from histolens.explain.verdicts import INFLUENTIAL
from histolens.reporting.summary import Summary

_TRACKED = ["r2", "tcav", "br", "br_scaled", "effect", "adjusted"]
_POOR_LINEARITY = 0.7
_WIDE_GAP = 1.5


def concept_summary(
    scores: pd.DataFrame,
    checks: pd.DataFrame,
    main: str,
    windows: ImageSet,
    quality: dict[str, float],
) -> Summary:
    at_main = scores[scores["layer"] == main]
    columns = {"r2": "R²", "tcav": "TCAV", "br": "Br", "effect": "effect", "adjusted": "adjusted"}
    if "published_r2" in scores:
        columns |= {"published_r2": "R²*", "published_p_br": "p*"}
    rows = [
        [row["concept"], *(f"{row[name]:z.2f}" for name in columns), row["verdict"]]
        for _, row in at_main.iterrows()
    ]
    metrics = {
        f"{name}.{row['concept']}{suffix}": float(row[name])
        for _, row in scores.iterrows()
        for suffix in [f".{row['layer']}", *([""] if row["layer"] == main else [])]
        for name in _TRACKED
    }
    legend = "Effects are scores, in logits per standard deviation of the concept."
    if "published_r2" in scores:
        legend += " * As published (random folds, t-test of Br); it overstates the evidence."
    return {
        "title": f"Concepts at {main}" + (" (synthetic data)" if windows.synthetic else ""),
        "header": ["concept", *columns.values(), "verdict"],
        "rows": rows,
        "findings": [
            legend,
            *_findings(scores, main),
            *_cautions(at_main, checks.set_index("layer").loc[main], len(windows), quality),
            *windows.notes,
        ],
        "metrics": metrics,
    }


def _findings(scores: pd.DataFrame, main: str) -> list[str]:
    influential = scores[scores["verdict"].isin(INFLUENTIAL)]
    at_main = influential[influential["layer"] == main]
    findings = [
        f"Higher {row.concept} {row.verdict} the output: {row.adjusted:+.2f} "
        f"({row.adjusted_low:+.2f} to {row.adjusted_high:+.2f}) with the other concepts held fixed."
        for row in at_main.itertuples()
    ] or [f"No concept clearly moves the output at {main}."]
    elsewhere = influential[~influential["concept"].isin(at_main["concept"])]
    for (concept, verdict), layers in elsewhere.groupby(["concept", "verdict"], sort=False)[
        "layer"
    ]:
        findings.append(f"At {listing(layers)}, higher {concept} {verdict} the output.")
    return findings


def _cautions(
    scores: pd.DataFrame, checks: pd.Series, windows: int, quality: dict[str, float]
) -> list[str]:
    unsure = scores[scores["verdict"] == "inconclusive"].groupby("reason")["concept"]
    missing = scores[scores["windows"] < windows]
    counts = listing(f"{row.concept} ({windows - row.windows})" for row in missing.itertuples())
    cautions = {
        "The classifier is not clearly better than chance, so the scores mean little.": (
            quality["accuracy_low"] <= quality["majority_accuracy"]
        ),
        **{f"Inconclusive for {listing(names)}: {reason}.": True for reason, names in unsure},
        f"Of {windows} windows, some have no value and were left out for: {counts}.": len(missing),
        "The gradient is the same for all patches, so Br is undefined and shown as 0.": (
            scores["constant_gradient"].any()
        ),
        "Test patients are unknown, so intervals are per patch and too narrow.": (
            (scores["interval_unit"] == "patch").any()
        ),
        f"The concept windows lie {checks['domain_gap']:.1f} times as far from the test tissue as "
        "its patches lie from each other; the directions may not carry over.": (
            checks["domain_gap"] > _WIDE_GAP
        ),
        f"The output is far from linear in this layer (r = {checks['linearity']:.2f}); "
        "prefer a deeper one.": checks["linearity"] < _POOR_LINEARITY,
    }
    return [text for text, applies in cautions.items() if applies]
