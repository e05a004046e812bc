"""One look for every figure: colour-blind safe, and marked when the data are synthetic."""

from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#999999"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK, GREY)


def plain(text: object) -> str:
    """A user's text, safe from being read as Matplotlib's maths."""
    return str(text).replace("$", r"\$")


def new_figure(
    title: str,
    synthetic: bool,
    rows: int = 1,
    columns: int = 1,
    panel: tuple[float, float] = (4.2, 3.4),
    **shared: Any,
) -> tuple[Figure, Any]:
    """A titled figure and its (rows, columns) array of axes, each `panel` inches in size."""
    size = (max(panel[0] * columns, 6), panel[1] * rows + 0.5)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title + (" (synthetic data)" if synthetic else ""))
    axes = figure.subplots(rows, columns, squeeze=False, **shared)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_prop_cycle(color=PALETTE)
    return figure, axes
