"""Zernike moments of many small discs, pooled into a description of the tissue's texture."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from histolens.errors import InputError
from histolens.features import discs
from histolens.features.discs import CHANNELS, DIAMETER, STATISTICS, STRIDES, halve
from histolens.imaging.stain import OPTICAL_DENSITY

MIN_SIDE = 2 * max(STRIDES)

_NAMES = pd.Index(
    [
        f"{name}:{channel}_r{radius}_{statistic}"
        for name, channels in CHANNELS.items()
        for channel in channels
        for radius in STRIDES
        for statistic in STATISTICS
    ]
    + [
        f"colour:{stain}_{statistic}"
        for statistic in ("mean", "log_sd", "darkest")
        for stain in ("haematoxylin", "eosin", "residual")
    ]
)


def _standard_channels(density: np.ndarray) -> np.ndarray:
    """Unmix (3, H, W) optical densities into four channels of mean 0 and variance 1."""
    pixels = density.reshape(3, -1)
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    covariance = np.array([[a @ b for a in pixels] for b in pixels], float) / pixels.shape[1]
    return (discs.standard_unmixing(covariance[None])[0] @ pixels).reshape(-1, *density.shape[1:])


def _nuclear_moments(channels: np.ndarray, stride: int) -> np.ndarray:
    """Give (filters, channels, discs) for the discs richest in haematoxylin, the first channel."""
    mean, filters = discs.disc_filters()
    every = sliding_window_view(channels, (DIAMETER, DIAMETER), (1, 2))[:, ::stride, ::stride]
    nuclear = discs.darkest(every[0].reshape(-1, DIAMETER**2) @ mean)
    chosen = every[:, *np.divmod(nuclear, every.shape[2])].reshape(len(channels), len(nuclear), -1)
    return (filters @ chosen.transpose(0, 2, 1)).swapaxes(0, 1)


def local_zernike_features(image: NDArray[np.uint8]) -> pd.Series:
    """Describe the shapes in and around an H&E image's nuclei, at four scales.

    Discs of radius 4, 8, 16 and 32 pixels cover the image. At each scale, the fifth of them
    with the most haematoxylin is kept. Each disc's moments up to order 4 are divided by their
    joint energy, which leaves its shape without its contrast. Their magnitudes, and products
    in which the phases cancel, do not change with rotation; these are averaged over the discs.

    Parameters
    ----------
    image : (H, W, 3) uint8 ndarray
        At least 64 pixels a side.

    Returns
    -------
    features : Series
        Named ``set:feature``, in three sets:

        - ``stains`` (128): on haematoxylin and eosin, unmixed with Ruifrok's fixed colours.
        - ``axes`` (128): on the image's own two main axes of optical density, which follow
          the stains of its slide.
        - ``colour`` (9): the local amounts of stain, which are the moments of order 0.

        Channels are standardised in each image, so only ``colour`` depends on the strength of
        the stain and on the tint of the light.
    """
    if min(image.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"The image is {image.shape[1]}×{image.shape[0]} pixels, and local Zernike features "
            f"need at least {MIN_SIDE} a side. Use larger images."
        )
    density = OPTICAL_DENSITY.take(image.transpose(2, 0, 1))
    channels = _standard_channels(density)
    scales = []
    for stride in STRIDES.values():
        scales.append(_nuclear_moments(channels, stride))
        channels = halve(channels)
    counts = np.array([scale.shape[2] for scale in scales])
    shapes = discs.shape_features(np.concatenate(scales, axis=2), counts)
    colour = discs.colour_features(halve(halve(halve(density))).reshape(3, -1))
    return pd.Series(np.r_[shapes, colour], _NAMES)
