"""The steps from the moments of small discs to local Zernike features.

An image's features and LIME's shortcut reach those moments in different ways, and share the rest.
"""

from functools import cache

import numpy as np
from numpy.polynomial.polynomial import polygrid2d

from histolens.features.zernike import moment_orders, polynomial_coefficients
from histolens.imaging.stain import UNMIXING

DIAMETER = 8
# The image is halved between scales, and the discs drawn closer so that enough remain.
STRIDES = {4: 4, 8: 3, 16: 2, 32: 1}  # radius in the image -> stride at that scale
CHANNELS = {"stains": ("haematoxylin", "eosin"), "axes": ("density", "hue")}

_DEGREE = 4
_ORDERS = moment_orders(_DEGREE)[1:]  # Z_00, the amount of stain, belongs to `colour`
_TURNING = [order for order in _ORDERS if order[1]]  # the others are real
_NUCLEAR_SHARE = 0.2
# Far under the optical density of one grey level: keeps blank images finite.
_FLOOR = 1e-4

STATISTICS = [f"z{n}{m}" for n, m in _ORDERS] + [
    *("signed20", "signed40", "phase20_40", "phase11_31", "phase22_42", "phase11_22"),
    *("energy", "energy_sd"),
]


@cache
def disc_filters() -> tuple[np.ndarray, np.ndarray]:
    """Give the weights of a disc's mean, and the real then imaginary parts of its moments."""
    # Averaging the polynomials over each pixel keeps so small a disc round.
    fine = 8
    axis = (np.arange(DIAMETER * fine) + 0.5) / (DIAMETER * fine) * 2 - 1
    values = np.array([polygrid2d(axis, axis, c) for c in polynomial_coefficients(_DEGREE)])
    values *= np.hypot(axis, axis[:, None]) <= 1
    pixels = values.reshape(-1, DIAMETER, fine, DIAMETER, fine).mean(axis=(2, 4))
    pixels = pixels.reshape(len(values), -1) / pixels[0].real.sum()
    mean, moments = pixels[0].real, pixels[1:]
    moments -= moments.sum(axis=1, keepdims=True) * mean
    moments *= np.sqrt([[n + 1] for n, _ in _ORDERS])
    imaginary = moments.imag[[order in _TURNING for order in _ORDERS]]
    return mean.astype(np.float32), np.vstack([moments.real, imaginary]).astype(np.float32)


def halve(channels: np.ndarray) -> np.ndarray:
    height, width = (size // 2 * 2 for size in channels.shape[1:])
    rows = channels[:, 0:height:2] + channels[:, 1:height:2]
    return (rows[:, :, 0:width:2] + rows[:, :, 1:width:2]) * np.float32(0.25)


def darkest(amounts: np.ndarray) -> np.ndarray:
    """The positions of the largest fifth, with all that tie."""
    rank = int(np.ceil((1 - _NUCLEAR_SHARE) * (len(amounts) - 1) - 1e-9))
    return np.flatnonzero(amounts >= np.partition(amounts, rank)[rank])


def standard_unmixing(covariance: np.ndarray) -> np.ndarray:
    """From (N, 3, 3) covariances of optical density to (N, 4, 3): `CHANNELS` of variance 1."""
    _, hue, main = np.linalg.eigh(covariance)[1].transpose(2, 0, 1)
    stains = np.broadcast_to(UNMIXING.T[:2, None], (2, len(covariance), 3))
    # An eigenvector's sign is arbitrary. Point them to more stain, and from pink to blue.
    axes = main * np.sign(main.sum(axis=1))[:, None], hue * np.sign(hue[:, :1] - hue[:, 1:2])
    unmixing = np.stack([*stains, *axes], axis=1)
    spread = np.sqrt((unmixing @ covariance * unmixing).sum(axis=2, keepdims=True).clip(0))
    return (unmixing / np.maximum(spread, 10 * _FLOOR)).astype(np.float32)


def colour_features(cells: np.ndarray) -> np.ndarray:
    """From the (3, cells) optical densities at the coarsest scale."""
    stains = UNMIXING.T @ cells
    dark = stains[:, darkest(cells.mean(axis=0).astype(np.float32))].mean(axis=1)
    return np.concatenate([stains.mean(axis=1), np.log(stains.std(axis=1) + _FLOOR), dark])


def shape_features(moments: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Pool (filters, channels, discs) moments over each scale's `counts` discs. Overwrites them."""
    starts = counts.cumsum() - counts

    def means(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts, axis=-1) / counts.astype(np.float32)

    energy = np.sqrt(np.einsum("fcd,fcd->cd", moments, moments))
    # The added share stops the noise of a flat disc from counting as a shape.
    energy += (0.1 * means(energy) + _FLOOR).repeat(counts, axis=-1)
    moments /= energy
    real, imaginary = np.split(moments, [len(_ORDERS)])
    x, y = dict(zip(_ORDERS, real, strict=True)), dict(zip(_TURNING, imaginary, strict=True))
    log_energy = np.log(energy)
    # With z = x + iy: |z|, and the real parts of products in which the phases cancel.
    invariants = [
        *(np.sqrt(x[order] ** 2 + y[order] ** 2) if order in y else abs(x[order]) for order in x),
        x[2, 0],
        x[4, 0],
        x[2, 0] * x[4, 0],
        x[1, 1] * x[3, 1] + y[1, 1] * y[3, 1],
        x[2, 2] * x[4, 2] + y[2, 2] * y[4, 2],
        (x[1, 1] ** 2 - y[1, 1] ** 2) * x[2, 2] + 2 * x[1, 1] * y[1, 1] * y[2, 2],
        log_energy,
        (log_energy - means(log_energy).repeat(counts, axis=-1)) ** 2,
    ]
    pooled = means(np.array(invariants))
    pooled[-1] **= 0.5
    return pooled.transpose(1, 2, 0).ravel()
