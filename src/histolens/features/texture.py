"""The six texture descriptors that the Zernike paper compares itself with.

Each takes a uint8 image and gives a vector of fixed length.
"""

import mahotas
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.feature import ORB, local_binary_pattern

Image = NDArray[np.uint8]
Vector = NDArray[np.float64]

_POINTS, _RADIUS = 8, 2
_PATTERNS = _POINTS + 2


def _shares(codes: NDArray[np.integer], bins: int) -> Vector:
    return np.bincount(codes.ravel(), minlength=bins) / codes.size


def _sign_patterns(grey: Image) -> NDArray[np.int64]:
    codes = local_binary_pattern(grey, _POINTS, _RADIUS, "uniform")
    return codes[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS].astype(np.int64)


def lbp(grey: Image) -> Vector:
    """Count rotation-invariant uniform local binary patterns: 8 points, radius 2, 10 bins."""
    return _shares(_sign_patterns(grey), _PATTERNS)


def clbp(grey: Image) -> Vector:
    """Count completed local binary patterns: sign × magnitude × centre, 10 × 10 × 2 bins.

    The sign pattern is that of :func:`lbp`. A magnitude bit says that a neighbour differs
    from the centre by more than the image's mean difference; the centre bit, that the pixel
    is brighter than the image's mean.
    """
    inner = np.s_[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
    pixels = grey.astype(np.float32)
    angles = 2 * np.pi * np.arange(_POINTS) / _POINTS
    steps = np.round(_RADIUS * np.c_[np.sin(angles), np.cos(angles)], 5)
    gaps = np.abs([(ndimage.shift(pixels, step, order=1) - pixels)[inner] for step in steps])
    bits = gaps > gaps.mean()
    uniform = (bits != np.roll(bits, 1, axis=0)).sum(axis=0) <= 2
    magnitude = np.where(uniform, bits.sum(axis=0), _POINTS + 1)
    codes = (_sign_patterns(grey) * _PATTERNS + magnitude) * 2 + (grey[inner] > grey.mean())
    return _shares(codes, 2 * _PATTERNS**2)


def glcm(grey: Image) -> Vector:
    """Average Haralick's 13 co-occurrence statistics over four directions at distance 1."""
    return mahotas.features.haralick(grey, return_mean=True)


def lpq(grey: Image, window: int = 7) -> Vector:
    """Count local phase quantisation codes, 256 bins.

    A code is the signs of the real and imaginary parts of a `window`-wide Fourier transform
    at its four lowest frequencies, without decorrelation.
    """
    reach = window // 2
    wave = np.exp(-2j * np.pi * np.arange(-reach, reach + 1) / window)
    flat = np.ones(window)
    codes = np.zeros(grey.shape, np.int64)
    for down, across in (flat, wave), (wave, flat), (wave, wave), (wave, wave.conj()):
        response = ndimage.convolve1d(ndimage.convolve1d(grey.astype(float), down, 0), across, 1)
        # Over a flat area the response is rounding error, of either sign.
        codes = 4 * codes + 2 * (response.real > 1e-9) + (response.imag > 1e-9)
    return _shares(codes[reach:-reach, reach:-reach], 256)


def orb(grey: Image) -> Vector:
    """Average the 32-byte ORB descriptors of up to 500 keypoints; zeros if there are none."""
    detector = ORB(n_keypoints=500)
    try:
        detector.detect_and_extract(grey)
    except RuntimeError:  # scikit-image's way of saying that it found no keypoint
        return np.zeros(32)
    descriptors = np.packbits(detector.descriptors, axis=1)
    return descriptors.sum(axis=0) / max(len(descriptors), 1)


def pftas(image: Image) -> Vector:
    """Compute parameter-free threshold adjacency statistics: 54 for each of R, G and B."""
    # mahotas fails on a channel that is not contiguous.
    channels = np.ascontiguousarray(image.transpose(2, 0, 1))
    return np.concatenate([mahotas.features.pftas(channel) for channel in channels])
