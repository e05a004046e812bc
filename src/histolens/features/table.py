"""Tables with a row for each image and columns named ``set:feature``."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from threadpoolctl import threadpool_limits

from histolens.cohorts.labelled_images import LabelledImages
from histolens.cohorts.splits import pixel_digest
from histolens.features.zernike import moment_orders, zernike_moments
from histolens.features.zernike_local import local_zernike_features

PAPER_DEGREE = 5
MOMENTS = "moments"
_MOMENT_NAMES = [f"{MOMENTS}:z{n}{m}" for n, m in moment_orders(PAPER_DEGREE)]


def luma(image: np.ndarray) -> np.ndarray:
    """Convert (H, W, 3) uint8 to grey with the weights of MATLAB's ``rgb2gray``."""
    return np.asarray(Image.fromarray(image).convert("L"))


def paper_moments(image: np.ndarray) -> np.ndarray:
    """Compute the paper's 12 magnitudes: grey levels, the largest central disc, not normalised."""
    return zernike_moments(luma(image), PAPER_DEGREE, normalise=False)


def feature_tables(
    images: LabelledImages,
    describers: Sequence[Callable[[np.ndarray], pd.Series | dict[str, Any]]],
    task: str,
    processes: bool = False,
) -> list[pd.DataFrame]:
    """A table for each describer, from one reading. The rows follow the images' table."""
    # The images already go on all cores; more threads in each would only compete.
    with threadpool_limits(1, "blas"):
        rows = images.map(
            lambda image: [describe(image) for describe in describers], task, processes
        )
    return [pd.DataFrame(list(described)) for described in zip(*rows, strict=True)]


def zernike_tables(images: LabelledImages, local: bool = True) -> list[pd.DataFrame]:
    """The images' table with a ``digest`` and the 12 moments, then the `local` features."""
    describers: list[Any] = (
        [_digest_and_moments, local_zernike_features] if local else [_digest_and_moments]
    )
    moments, *others = feature_tables(images, describers, "Measuring moments")
    return [images.table.join(moments), *others]


def _digest_and_moments(image: np.ndarray) -> dict[str, Any]:
    moments = zip(_MOMENT_NAMES, paper_moments(image), strict=True)
    return {"digest": pixel_digest(image), **dict(moments)}


def select_features(table: pd.DataFrame, sets: Sequence[str]) -> np.ndarray:
    """Give the columns of these feature sets, set by set, as an (images, features) array."""
    return np.hstack([table.filter(regex=f"^{name}:").to_numpy(float) for name in sets])
