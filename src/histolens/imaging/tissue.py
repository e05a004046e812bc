"""Telling stained tissue from glass."""

import numpy as np

# Glass, unscanned areas and the black or grey of a scanner's margin have next to no colour.
_LEAST_COLOUR = 16
_LEAST_BRIGHTNESS = 40


def tissue_mask(pixels: np.ndarray) -> np.ndarray:
    """Where (..., 3) uint8 pixels are pink to purple: H&E absorbs green the most.

    A fixed rule, because a threshold fitted to each slide cuts into tissue that fills the slide.
    It also leaves out green, blue and black ink.

    Examples
    --------
    >>> tissue_mask(np.uint8([[220, 150, 200], [242, 240, 243], [0, 0, 0], [30, 140, 110]]))
    array([ True, False, False, False])
    """
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(np.int16)
    brightest = np.maximum(red, blue)
    return (brightest - green >= _LEAST_COLOUR) & (red >= green) & (brightest >= _LEAST_BRIGHTNESS)
