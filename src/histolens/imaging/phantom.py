"""Synthetic H&E-like tissue with exact nuclear outlines.

Four dials, in standard deviations, set nuclear size, shape, texture and density. The seed fixes
everything else, so the same tissue can be drawn again with one dial turned.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from histolens.imaging.stain import mix_stains

MICRONS_PER_PIXEL = 0.5
_SITE_SPACING = 20
_REACH = 13
_OFFSETS = np.arange(-_REACH, _REACH + 1)


def draw_tissue(
    size: int, dials: np.ndarray, stain: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a square of tissue.

    Parameters
    ----------
    size
        The side in pixels, at `MICRONS_PER_PIXEL`.
    dials
        Size, shape, texture and density: (4,), or (n, n, 4) to vary smoothly over the square.
    stain
        The strength of haematoxylin and of eosin, about 1 each.

    Returns
    -------
    The (size, size, 3) uint8 image and its (size, size) instance map.
    """
    rng = np.random.default_rng(seed)
    sites = _nucleus_sites(size, rng)
    bigness, elongation, texture, density = np.clip(_dials_at(sites / size, dials), -3, 3).T
    scatter = rng.normal(size=(3, len(sites)))
    radius = 5.6 * np.exp(0.13 * bigness + 0.05 * scatter[0])
    stretch = np.exp(np.clip(0.2 + 0.065 * elongation + 0.03 * scatter[1], 0, None))
    angle = rng.uniform(0, np.pi, len(sites))
    # Evenly spread thresholds keep the count close to what the density dial asks for.
    threshold = (rng.random() + 0.618034 * np.arange(len(sites))) % 1
    present = threshold < 0.62 + 0.12 * density
    labels = _paint_ellipses(size, sites, radius * stretch, radius / stretch, angle, present)

    inside = labels > 0
    chromatin, fibres = _smooth_noise(size, 1.1, rng), _smooth_noise(size, 2.5, rng)
    darkness = np.append(0, 1.15 + 0.04 * scatter[2])[labels]
    graininess = np.append(0, 0.26 * np.exp(0.3 * texture))[labels]
    haematoxylin = np.where(inside, darkness + graininess * chromatin, 0.1 + 0.025 * chromatin)
    eosin = np.where(inside, 0.22, 0.42 + 0.1 * fibres)
    amounts = np.stack([haematoxylin, eosin], axis=-1).astype(np.float32) * stain
    return mix_stains(gaussian_filter(amounts, (0.5, 0.5, 0), radius=1)), labels


def _nucleus_sites(size: int, rng: np.random.Generator) -> np.ndarray:
    """A turned and shaken hexagonal lattice, so that nuclei seldom overlap."""
    steps = np.arange(-(size // _SITE_SPACING) - 2, size // _SITE_SPACING + 3)
    lattice = (steps[:, None] + steps * np.exp(1j * np.pi / 3)).ravel() + rng.random(2) @ [1, 1j]
    lattice = lattice * np.exp(2j * np.pi * rng.random()) * _SITE_SPACING
    sites = np.column_stack([lattice.real, lattice.imag]) + size / 2
    sites += rng.uniform(-3, 3, sites.shape)
    return sites[((sites > -6) & (sites < size + 6)).all(axis=1)]


def _dials_at(positions: np.ndarray, dials: np.ndarray) -> np.ndarray:
    if dials.ndim == 1:
        return np.tile(dials, (len(positions), 1))
    knots = np.linspace(0, 1, len(dials))
    distance = np.abs(np.clip(positions, 0, 1).T[..., None] - knots) * (len(dials) - 1)
    down, across = np.maximum(1 - distance, 0)
    return np.einsum("ni,nj,ijd->nd", down, across, dials)


def _paint_ellipses(
    size: int,
    centres: np.ndarray,
    major: np.ndarray,
    minor: np.ndarray,
    angle: np.ndarray,
    present: np.ndarray,
) -> np.ndarray:
    rows = np.rint(centres[:, 0, None, None]).astype(int) + _OFFSETS[:, None]
    columns = np.rint(centres[:, 1, None, None]).astype(int) + _OFFSETS
    offset = rows - centres[:, 0, None, None] + 1j * (columns - centres[:, 1, None, None])
    offset *= np.exp(1j * angle)[:, None, None]
    covered = (offset.real / major[:, None, None]) ** 2 + (
        offset.imag / minor[:, None, None]
    ) ** 2 <= 1
    covered &= present[:, None, None] & (rows >= 0) & (rows < size)
    covered &= (columns >= 0) & (columns < size)
    nucleus, down, across = np.nonzero(covered)
    labels = np.zeros((size, size), np.int32)
    labels[rows[nucleus, down, 0], columns[nucleus, 0, across]] = nucleus + 1
    return labels


def _smooth_noise(size: int, sigma: float, rng: np.random.Generator) -> np.ndarray:
    noise = gaussian_filter(rng.standard_normal((size, size), np.float32), sigma, truncate=2.5)
    return noise / noise.std()
