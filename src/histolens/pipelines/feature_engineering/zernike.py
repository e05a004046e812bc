"""The node that measures the Zernike features of labelled images."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from histolens.cohorts.options import CohortOptions, PhantomOptions

if TYPE_CHECKING:
    import pandas as pd


def measure_zernike(
    folder: Path | None, magnification: int | None, cohort: CohortOptions, phantom: PhantomOptions
) -> list[pd.DataFrame]:
    """The images' table with the paper's 12 moments, and their local features in the same order."""
    from histolens.cohorts.labelled_images import open_labelled_images
    from histolens.features.table import zernike_tables

    return zernike_tables(open_labelled_images(folder, magnification, cohort, phantom))
