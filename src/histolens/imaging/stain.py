"""The optics of H&E (Ruifrok and Johnston 2001): stains add up in optical density."""

import numpy as np

_HAEMATOXYLIN_AND_EOSIN = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
# Rows: the RGB absorption of haematoxylin, of eosin, and of what neither explains.
STAINS = np.vstack([_HAEMATOXYLIN_AND_EOSIN, np.cross(*_HAEMATOXYLIN_AND_EOSIN)])
STAINS = (STAINS / np.linalg.norm(STAINS, axis=1, keepdims=True)).astype(np.float32)
UNMIXING = np.linalg.inv(STAINS)
OPTICAL_DENSITY = -np.log(np.maximum(np.arange(256), 1) / 255).astype(np.float32)


def separate_stains(pixels: np.ndarray) -> np.ndarray:
    """Amounts (natural-log optical density) of haematoxylin and eosin: (..., 3) to (..., 2)."""
    return OPTICAL_DENSITY[pixels] @ UNMIXING[:, :2]


def mix_stains(amounts: np.ndarray) -> np.ndarray:
    """The uint8 RGB colour of (..., 2) amounts of haematoxylin and eosin."""
    return np.rint(255 * np.exp(-np.maximum(amounts, 0) @ STAINS[:2])).astype(np.uint8)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """8-bit luminance of (..., 3) uint8 pixels, as ``img_as_ubyte(rgb2gray(pixels))``."""
    return np.rint(pixels * (1 / 255) @ [0.2125, 0.7154, 0.0721] * 255).astype(np.uint8)
