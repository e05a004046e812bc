"""Concepts of a whole window that a classifier should not depend on."""

import numpy as np
from skimage.measure import blur_effect

from histolens.imaging.stain import to_grey


def stain_colour(image: np.ndarray) -> float:
    """The logarithm of mean red over mean blue: higher is pinker, lower is bluer."""
    red, _, blue = image.reshape(-1, 3).mean(axis=0) + 1
    return float(np.log(red / blue))


def blur(image: np.ndarray) -> float:
    """From 0 for sharp to 1 for blurred (Crété-Roffet et al. 2007); NaN for a flat image."""
    grey = to_grey(image)
    return float(blur_effect(grey)) if np.ptp(grey) else np.nan


IMAGE_CONCEPTS = {"stain_colour": stain_colour, "blur": blur}
