"""The node that sums up one model's explanations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from histolens.reporting.summary import Summary

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from histolens.reporting.lime_summary import ExplainedModel


def report_explanations(
    model: ExplainedModel, images: pd.DataFrame, weights: pd.DataFrame, curves: pd.DataFrame
) -> tuple[Summary, dict[str, Figure]]:
    from histolens.explain.lime.nuclear_evidence import relate_to_concepts
    from histolens.reporting.lime_summary import lime_figures, lime_summary

    relations = relate_to_concepts(weights)
    return lime_summary(images, relations, model), lime_figures(curves, relations, model)
