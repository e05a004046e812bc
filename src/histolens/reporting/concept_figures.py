"""The paper's figures, with the sound scores beside the published ones."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from histolens.reporting.style import BLACK, BLUE, GREY, ORANGE, new_figure, plain

MOST_CONCEPTS_SHOWN = 16
_PANELS_IN_A_ROW = 4


def concept_figures(
    scores: pd.DataFrame,
    pearson: pd.DataFrame,
    repetitions: pd.DataFrame,
    sensitivities: pd.DataFrame,
    main: str,
    synthetic: bool,
) -> dict[str, Figure]:
    at_main = scores[scores["layer"] == main].nlargest(MOST_CONCEPTS_SHOWN, "r2").sort_index()
    shown = at_main["concept"].tolist()
    figures = {
        "effects": _effects(at_main, main, synthetic),
        "tcav_and_br": _tcav_and_br(at_main, main, synthetic),
        "r2_by_layer": _r2_by_layer(scores[scores["concept"].isin(shown)], synthetic),
        "pearson": _pearson(pearson[pearson["concept"].isin(shown)], synthetic),
    }
    title = f"Sensitivities of the test patches at {plain(main)}"
    columns = {"sensitivity": ("Sensitivity", 0.0)}
    figures["sensitivities"] = _boxes(sensitivities, main, shown, columns, title, synthetic)
    if not repetitions.empty:
        title = f"As published: the repetitions at {plain(main)}"
        columns = {"r2": ("R², random folds", 0.0), "tcav": ("TCAV", 0.5), "br": ("Br", 0.0)}
        figures["published_repetitions"] = _boxes(
            repetitions, main, shown, columns, title, synthetic
        )
    return figures


def _row_per_concept(
    title: str, synthetic: bool, labels: list[str], columns: int, width: float = 3.8
) -> tuple[Figure, list[Axes]]:
    panel = (width, 1.1 + 0.4 * len(labels))
    figure, (axes,) = new_figure(title, synthetic, columns=columns, panel=panel, sharey=True)
    axes[0].set_yticks(range(len(labels)), map(plain, labels))
    axes[0].set_ylim(len(labels) - 0.5, -0.5)
    return figure, list(axes)


def _dots(
    axis: Axes, scores: pd.DataFrame, name: str, shift: float, colour: str, label: str
) -> None:
    if name not in scores:
        return
    rows = np.arange(len(scores)) + shift
    if f"{name}_low" in scores:
        axis.hlines(rows, scores[f"{name}_low"], scores[f"{name}_high"], colour)
    axis.plot(scores[name], rows, "o" if colour == BLUE else "D", color=colour, label=label, ms=5)


def _effects(scores: pd.DataFrame, main: str, synthetic: bool) -> Figure:
    labels = (scores["concept"] + ": " + scores["verdict"]).tolist()
    title = f"What moves the output at {plain(main)}"
    figure, (axis,) = _row_per_concept(title, synthetic, labels, 1, width=8)
    axis.axvline(0, color=GREY, linewidth=1)
    _dots(axis, scores, "effect", -0.15, ORANGE, "alone")
    _dots(axis, scores, "adjusted", 0.15, BLUE, "other concepts held fixed")
    axis.set_xlabel("Logits per standard deviation, with 95 % intervals")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _tcav_and_br(scores: pd.DataFrame, main: str, synthetic: bool) -> Figure:
    title = f"TCAV and Br at {plain(main)}"
    figure, axes = _row_per_concept(title, synthetic, scores["concept"].tolist(), 3)
    panels = {"tcav": ("TCAV", 0.5), "br": ("Br", 0), "br_scaled": ("Br, scaled", 0)}
    for axis, (name, (label, chance)) in zip(axes, panels.items(), strict=True):
        axis.axvline(chance, color=GREY, linewidth=1)
        _dots(axis, scores, name, -0.15, BLUE, "held out by group")
        _dots(axis, scores, f"published_{name}", 0.15, ORANGE, "as published")
        axis.set_xlabel(label)
    axes[0].set_xlim(-0.05, 1.05)
    axes[2].set_xlim(-1.1, 1.1)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def _r2_by_layer(scores: pd.DataFrame, synthetic: bool) -> Figure:
    by_concept = scores.groupby("concept", sort=False)
    columns = min(_PANELS_IN_A_ROW, by_concept.ngroups)
    rows = math.ceil(by_concept.ngroups / columns)
    figure, axes = new_figure("R² by layer", synthetic, rows, columns, (3, 2.6), sharey=True)
    for axis, (concept, table) in zip(axes.flat, by_concept, strict=False):
        x = np.arange(len(table))
        axis.axhline(0, color=BLACK, linewidth=0.5)
        axis.fill_between(x, table["r2_low"], table["r2_high"], color=BLUE, alpha=0.15, linewidth=0)
        axis.plot(x, table["r2"], "o-", color=BLUE, label="held out by group, with 95 % interval")
        if "published_r2" in table:
            axis.plot(x, table["published_r2"], "D--", color=ORANGE, ms=4, label="as published")
        if "r2_untrained" in table:
            axis.plot(x, table["r2_untrained"], "s:", color=GREY, ms=4, label="untrained network")
        axis.set_xticks(x, table["layer"].map(plain), rotation=90 if len(x) > 4 else 0, size=8)
        axis.set(title=plain(concept), ylim=(-0.5, 1.05))
    for axis in axes.flat[by_concept.ngroups :]:
        axis.set_visible(False)
    figure.supylabel("R² (cut off at −0.5)", size=10)
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def _pearson(table: pd.DataFrame, synthetic: bool) -> Figure:
    labels = [f"{row.concept} (p = {row.p:.2g})" for row in table.itertuples()]
    figure, (axis,) = _row_per_concept("Correlation with the output", synthetic, labels, 1, width=7)
    axis.barh(range(len(table)), table["r"], 0.6)
    axis.axvline(0, color=GREY, linewidth=1)
    axis.set(xlabel="Pearson's r; p from permuting whole groups, uncorrected", xlim=(-1, 1))
    return figure


def _boxes(
    table: pd.DataFrame,
    main: str,
    concepts: list[str],
    columns: dict[str, tuple[str, float]],
    title: str,
    synthetic: bool,
) -> Figure:
    by_concept = table[table["layer"] == main].groupby("concept")
    figure, axes = _row_per_concept(title, synthetic, concepts, len(columns))
    for axis, (name, (label, chance)) in zip(axes, columns.items(), strict=True):
        axis.axvline(chance, color=GREY, linewidth=1)
        axis.boxplot(
            [by_concept.get_group(concept)[name] for concept in concepts],
            positions=range(len(concepts)),
            orientation="horizontal",
            manage_ticks=False,
            medianprops={"color": BLUE, "linewidth": 2},
            flierprops={"marker": ".", "markersize": 2},
        )
        axis.set_xlabel(label)
    return figure
