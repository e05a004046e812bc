"""Zernike moments of many small discs, pooled into a description of the tissue's texture."""

from functools import cache

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.polynomial.polynomial import polygrid2d
from numpy.typing import NDArray

from histolens.errors import InputError
from histolens.features.zernike import moment_orders, polynomial_coefficients
from histolens.imaging.stain import OPTICAL_DENSITY, UNMIXING

Floats = NDArray[np.float32]

_DEGREE = 4
_ORDERS = moment_orders(_DEGREE)[1:]  # Z_00, the amount of stain, belongs to `colour`
_DIAMETER = 8
# The image is halved between scales, and the discs drawn closer so that enough remain.
_STRIDES = {4: 4, 8: 3, 16: 2, 32: 1}  # radius in the image -> stride at that scale
_NUCLEAR_SHARE = 0.2
# Far under the optical density of one grey level: keeps blank images finite.
_FLOOR = 1e-4

MIN_SIDE = 2 * max(_STRIDES)

_CHANNELS = {"stains": ("haematoxylin", "eosin"), "axes": ("density", "hue")}
_STATISTICS = [f"z{n}{m}" for n, m in _ORDERS] + [
    *("signed20", "signed40", "phase20_40", "phase11_31", "phase22_42", "phase11_22"),
    *("energy", "energy_sd"),
]
_NAMES = pd.Index(
    [
        f"{name}:{channel}_r{radius}_{statistic}"
        for name, channels in _CHANNELS.items()
        for channel in channels
        for radius in _STRIDES
        for statistic in _STATISTICS
    ]
    + [
        f"colour:{stain}_{statistic}"
        for statistic in ("mean", "log_sd", "darkest")
        for stain in ("haematoxylin", "eosin", "residual")
    ]
)


@cache
def _disc_filters() -> tuple[Floats, Floats]:
    """Give the weights of a disc's mean, and the real then imaginary parts of its moments."""
    # Averaging the polynomials over each pixel keeps so small a disc round.
    fine = 8
    axis = (np.arange(_DIAMETER * fine) + 0.5) / (_DIAMETER * fine) * 2 - 1
    values = np.array([polygrid2d(axis, axis, c) for c in polynomial_coefficients(_DEGREE)])
    values *= np.hypot(axis, axis[:, None]) <= 1
    pixels = values.reshape(-1, _DIAMETER, fine, _DIAMETER, fine).mean(axis=(2, 4))
    pixels = pixels.reshape(len(values), -1) / pixels[0].real.sum()
    mean, moments = pixels[0].real, pixels[1:]
    moments -= moments.sum(axis=1, keepdims=True) * mean
    moments *= np.sqrt([[n + 1] for n, _ in _ORDERS])
    return mean.astype(np.float32), np.vstack([moments.real, moments.imag]).astype(np.float32)


def _halve(channels: Floats) -> Floats:
    height, width = (size // 2 * 2 for size in channels.shape[1:])
    rows = channels[:, 0:height:2] + channels[:, 1:height:2]
    return (rows[:, :, 0:width:2] + rows[:, :, 1:width:2]) * np.float32(0.25)


def _darkest(amount: Floats) -> NDArray[np.bool_]:
    return amount >= np.quantile(amount, 1 - _NUCLEAR_SHARE)


def _standard_channels(density: Floats) -> Floats:
    """Unmix (3, H, W) optical densities into four channels of mean 0 and variance 1."""
    pixels = density.reshape(3, -1)
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    covariance = np.array([[a @ b for a in pixels] for b in pixels], float) / pixels.shape[1]
    _, hue, main = np.linalg.eigh(covariance)[1].T
    # An eigenvector's sign is arbitrary. Point them to more stain, and from pink to blue.
    unmix = np.vstack([UNMIXING.T[:2], main * np.sign(main.sum()), hue * np.sign(hue[0] - hue[1])])
    spread = np.sqrt(np.einsum("ci,ij,cj->c", unmix, covariance, unmix).clip(0))
    unmix /= np.maximum(spread, 10 * _FLOOR)[:, None]
    return (unmix.astype(np.float32) @ pixels).reshape(-1, *density.shape[1:])


def _pool_shapes(channels: Floats, stride: int) -> Floats:
    """Give (channels, statistics) over the discs richest in haematoxylin, the first channel."""
    mean, filters = _disc_filters()
    discs = sliding_window_view(channels, (_DIAMETER, _DIAMETER), (1, 2))[:, ::stride, ::stride]
    rows, columns = np.nonzero(_darkest(discs[0].reshape(*discs.shape[1:3], -1) @ mean))
    chosen = discs[:, rows, columns].reshape(len(channels), len(rows), -1)
    real, imaginary = np.split((filters @ chosen.transpose(0, 2, 1)).swapaxes(0, 1), 2)

    energy = np.sqrt((real**2 + imaginary**2).sum(axis=0))
    # The added share stops the noise of a flat disc from counting as a shape.
    energy += 0.1 * energy.mean(axis=1, keepdims=True) + _FLOOR
    z = dict(zip(_ORDERS, (real + 1j * imaginary) / energy, strict=True))
    invariants = [
        *map(np.abs, z.values()),
        z[2, 0],
        z[4, 0],
        z[2, 0] * z[4, 0],
        z[1, 1] * z[3, 1].conj(),
        z[2, 2] * z[4, 2].conj(),
        z[1, 1] ** 2 * z[2, 2].conj(),
        np.log(energy),
    ]
    means = [invariant.real.mean(axis=1) for invariant in invariants]
    return np.column_stack([*means, invariants[-1].std(axis=1)])


def _colour(density: Floats) -> NDArray[np.float64]:
    cells = _halve(_halve(_halve(density))).reshape(3, -1)
    stains = UNMIXING.T @ cells
    darkest = stains[:, _darkest(cells.mean(axis=0))]
    return np.r_[stains.mean(axis=1), np.log(stains.std(axis=1) + _FLOOR), darkest.mean(axis=1)]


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
    for stride in _STRIDES.values():
        scales.append(_pool_shapes(channels, stride))
        channels = _halve(channels)
    return pd.Series(np.r_[np.stack(scales, axis=1).ravel(), _colour(density)], _NAMES)
