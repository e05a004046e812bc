"""Zernike moments of a disc in a grey image."""

from functools import cache, lru_cache
from math import comb
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from histolens.errors import InputError

# The polynomials' coefficients alternate in sign and grow about 2.4-fold an order.
# At order 20, their cancellation leaves nine digits of a float64.
MAX_DEGREE = 20
# The largest number whose square root rounds to 1: pixels on the rim count as in mahotas.
_RIM = np.nextafter(1.0, 2.0)


def moment_orders(degree: int) -> list[tuple[int, int]]:
    """List each moment's order ``n`` and repetition ``m``, as mahotas orders them.

    Examples
    --------
    >>> moment_orders(3)
    [(0, 0), (1, 1), (2, 0), (2, 2), (3, 1), (3, 3)]
    """
    if not 0 <= degree <= MAX_DEGREE:
        raise InputError(f"Zernike degree {degree} is out of range. Use 0 to {MAX_DEGREE}.")
    return [(n, m) for n in range(degree + 1) for m in range(n % 2, n + 1, 2)]


@cache
def polynomial_coefficients(degree: int) -> NDArray[np.complex128]:
    """Expand the conjugate Zernike polynomials in powers of y and x.

    Returns
    -------
    coefficients : (moments, degree + 1, degree + 1) complex ndarray
        ``R_nm(rho) exp(-i m theta)`` is the sum of ``coefficients[k, a, b] y**a x**b``,
        for the k-th pair of :func:`moment_orders`.
    """
    orders = moment_orders(degree)
    coefficients = np.zeros((len(orders), degree + 1, degree + 1), complex)
    for polynomial, (n, m) in zip(coefficients, orders, strict=True):
        top = (n - m) // 2
        for k in range(top + 1):
            # This term of R_nm, with its phase, is radial * (x² + y²)^power * (x - iy)^m.
            radial = (-1) ** k * comb(n - k, k) * comb(n - 2 * k, top - k)
            power = top - k
            for i, j in np.ndindex(power + 1, m + 1):
                term = radial * comb(power, i) * comb(m, j) * (-1j) ** j
                polynomial[2 * i + j, 2 * (power - i) + m - j] += term
    coefficients.flags.writeable = False
    return coefficients


class _Disc(NamedTuple):
    """What the moments need of a disc, whatever the pixels."""

    box: tuple[slice, slice]
    inside: NDArray[np.bool_]
    y_powers: NDArray[np.float64]  # (degree + 1, rows)
    x_powers: NDArray[np.float64]  # (columns, degree + 1)
    to_zernike: NDArray[np.complex128]  # (moments, (degree + 1)²)


@lru_cache(maxsize=16)
def _disc(shape: tuple[int, int], degree: int, radius: float, centre: tuple[float, float]) -> _Disc:
    y, x = ((np.arange(size) - middle) / radius for size, middle in zip(shape, centre, strict=True))
    rows = np.flatnonzero(y**2 + np.min(x**2) <= _RIM)
    columns = np.flatnonzero(x**2 + np.min(y**2) <= _RIM)
    if not rows.size:
        raise InputError(
            f"The disc of radius {radius:g} around {centre} holds no pixel of a "
            f"{shape[0]}×{shape[1]} image. Give the centre as (row, column), in pixels."
        )
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    y, x = y[box[0]], x[box[1]]
    scale = np.array([(n + 1) / np.pi for n, _ in moment_orders(degree)])
    return _Disc(
        box,
        x**2 + y[:, None] ** 2 <= _RIM,
        np.vander(y, degree + 1, increasing=True).T,
        np.vander(x, degree + 1, increasing=True),
        polynomial_coefficients(degree).reshape(len(scale), -1) * scale[:, None],
    )


def complex_zernike_moments(
    grey: ArrayLike,
    degree: int = 5,
    radius: float | None = None,
    centre: tuple[float, float] | None = None,
) -> NDArray[np.complex128]:
    """Compute ``Z_nm = (n + 1) / pi * sum(f(x, y) R_nm(rho) exp(-i m theta))`` over a disc.

    These are linear in the pixels: the moments of an image are the sum of the moments of
    its segments. x runs along the columns and y down the rows. The parameters and the
    shape of the result are those of :func:`zernike_moments`.

    Notes
    -----
    The polynomials are polynomials in x and y, so the moments are a fixed linear map of
    the disc's geometric moments, which take two small matrix products.
    """
    pixels = np.asarray(grey)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif":
        raise InputError(
            f"Zernike moments need real grey values of shape (H, W) or (N, H, W), "
            f"not {pixels.dtype} of shape {pixels.shape}."
        )
    if pixels.ndim == 3 and pixels.shape[-1] in (3, 4):
        raise InputError(
            f"An array of shape {pixels.shape} looks like a colour image. Convert it to grey."
        )
    height, width = pixels.shape[-2:]
    row, column = ((height - 1) / 2, (width - 1) / 2) if centre is None else map(float, centre)
    if radius is None:
        radius = min(row, column, height - 1 - row, width - 1 - column) + 0.5
    if not radius > 0:
        raise InputError(
            f"The disc around ({row:g}, {column:g}) has radius {radius:g}. "
            "Give a positive radius, or a (row, column) centre inside the image."
        )
    disc = _disc((height, width), degree, float(radius), (row, column))

    images = pixels.reshape(-1, height, width)
    moments = np.empty((len(images), len(disc.to_zernike)), complex)
    # One image at a time: its float copy stays in the processor's cache.
    for image, result in zip(images, moments, strict=True):
        masked = (image[disc.box] * disc.inside).astype(float, copy=False)
        result[:] = disc.to_zernike @ (disc.y_powers @ masked @ disc.x_powers).ravel()
    if not np.isfinite(moments).all():
        raise InputError("The image holds NaN or infinite values. Replace them, with 0 say.")
    return moments if pixels.ndim == 3 else moments[0]


def zernike_moments(
    grey: ArrayLike,
    degree: int = 5,
    radius: float | None = None,
    centre: tuple[float, float] | None = None,
    normalise: bool = True,
) -> NDArray[np.float64]:
    """Compute the magnitudes of the Zernike moments, which do not change with rotation.

    Parameters
    ----------
    grey : (H, W) or (N, H, W) array_like
        A grey image, or a stack of them.
    degree : int
        The highest order, at most 20. Order 5 gives 12 moments.
    radius : float, optional
        Of the disc, in pixels. By default, the largest that fits around `centre`.
    centre : (row, column), optional
        By default, the centre of the image. mahotas defaults to the intensity centroid.
    normalise : bool
        Divide by the disc's total intensity, as mahotas does. ``Z_00`` is then ``1 / pi``,
        or 0 for a black disc, and negative pixels are refused.

    Returns
    -------
    magnitudes : (moments,) or (N, moments) ndarray
        ``abs(Z_nm)`` of :func:`complex_zernike_moments`, ordered as :func:`moment_orders`.

    References
    ----------
    .. [1] M. R. Teague, "Image analysis via the general theory of moments",
           J. Opt. Soc. Am. 70(8), 1980.

    Examples
    --------
    >>> dot = np.zeros((5, 5))
    >>> dot[2, 2] = 7
    >>> (zernike_moments(dot, degree=2) * np.pi).round(6).tolist()
    [1.0, 0.0, 3.0, 0.0]
    """
    pixels = np.asarray(grey)
    magnitudes = np.abs(complex_zernike_moments(pixels, degree, radius, centre))
    if not normalise:
        return magnitudes
    if pixels.dtype.kind in "if" and pixels.min(initial=0) < 0:
        raise InputError(
            "The image has negative values, so it has no total intensity to divide by. "
            "Shift them to start at 0, or pass normalise=False."
        )
    total = np.pi * magnitudes[..., :1]
    return magnitudes / np.where(total > 0, total, 1)
