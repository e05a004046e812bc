"""The nodes that make the concept windows and their measures."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from histolens.cohorts.options import PhantomOptions
from histolens.errors import InputError, listing
from histolens.features.concept_options import ConceptOptions

if TYPE_CHECKING:
    import pandas as pd

    from histolens.cohorts.image_set import ImageSet


def measure_concepts(
    folder: Path | None,
    stated_mpp: float | None,
    field: dict[str, Any],
    options: ConceptOptions,
    phantom: PhantomOptions,
) -> tuple[ImageSet, pd.DataFrame]:
    from histolens.cohorts.phantom import phantom_tiles
    from histolens.cohorts.tiles import read_tiles
    from histolens.features.concept_windows import sample_concept_windows

    tiles = (
        read_tiles(folder, stated_mpp, options.preferred_tiles)
        if folder
        else phantom_tiles(phantom)
    )
    shape, mpp = field["shape"], field["microns_per_pixel"]
    return sample_concept_windows(tiles, shape, mpp, options, synthetic=folder is None)


def add_own_concepts(
    windows: ImageSet, measured: pd.DataFrame, table: Path | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All the concepts of each window, and its group and stratum."""
    from histolens.cohorts.concept_table import join_concept_table

    groups = windows.table[["id", "group"]]
    if table is not None:
        roles, own = join_concept_table(table, windows.table)
        if twice := set(own) & set(measured):
            raise InputError(
                f"{table} repeats the measured concepts {listing(twice)}. Rename them."
            )
        measured, groups = measured.join(own), groups.assign(**roles)
    if list(measured) == ["id"]:
        raise InputError("There are no concepts. Set concepts.names or data.concept_table.")
    return measured, groups
