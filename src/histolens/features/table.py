"""Tables with a row for each image and columns named ``set:feature``."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from PIL import Image
from threadpoolctl import threadpool_limits

from histolens.cohorts.labelled_images import LabelledImages
from histolens.cohorts.splits import pixel_digest
from histolens.features.zernike import moment_orders, zernike_moments

PAPER_DEGREE = 5
MOMENTS = "moments"
_MOMENT_NAMES = [f"{MOMENTS}:z{n}{m}" for n, m in moment_orders(PAPER_DEGREE)]


def luma(image: np.ndarray) -> np.ndarray:
    """Convert (H, W, 3) uint8 to grey with the weights of MATLAB's ``rgb2gray``."""
    return np.asarray(Image.fromarray(image).convert("L"))


def paper_moments(image: np.ndarray) -> np.ndarray:
    """Compute the paper's 12 magnitudes: grey levels, the largest central disc, not normalised."""
    return zernike_moments(luma(image), PAPER_DEGREE, normalise=False)


def moment_table(images: LabelledImages) -> pd.DataFrame:
    """Add the 12 moments and a ``digest`` of the pixels to the images' table, in one reading."""
    # The images already go on all cores; more threads in each would only compete.
    with threadpool_limits(1, "blas"):
        rows = images.map(lambda image: (pixel_digest(image), paper_moments(image)), "Moments")
    digests, moments = zip(*rows, strict=True)
    table = images.table.assign(digest=digests)
    return table.join(pd.DataFrame(np.array(moments), columns=_MOMENT_NAMES))


def feature_table(
    images: LabelledImages, describe: Callable[[np.ndarray], pd.Series], task: str
) -> pd.DataFrame:
    """Describe every image. The rows are in the order of the images' table."""
    with threadpool_limits(1, "blas"):
        rows = images.map(describe, task)
    return pd.DataFrame(np.array([row.to_numpy() for row in rows]), columns=rows[0].index)


def select_features(table: pd.DataFrame, sets: Sequence[str]) -> np.ndarray:
    """Give the columns of these feature sets, set by set, as an (images, features) array."""
    return np.hstack([table.filter(regex=f"^{name}:").to_numpy(float) for name in sets])
