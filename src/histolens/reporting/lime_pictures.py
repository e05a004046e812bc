"""An explanation drawn on its image. Pillow draws these: a test set has thousands of them."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from PIL import Image, ImageColor, ImageDraw, ImageFont

from histolens.reporting.style import BLUE, VERMILION

YELLOW = (255, 255, 0)
_FONT_FILE = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
_SMALLEST_WIDTH = 480
_FONT_SIZE, _LINE, _MARGIN, _LETTER_WIDTH = 12, 16, 6, 7
_STRONGEST_TINT = 0.75


def contour_picture(
    image: np.ndarray,
    segments: np.ndarray,
    weights: pd.DataFrame,
    positive: bool,
    caption: Sequence[str],
) -> bytes:
    """A PNG with yellow contours around the segments that clearly support the prediction."""
    supporting = weights["clear"] & ((weights["weight"] > 0) == positive)
    rows = _enlarged(_rows(segments, weights))
    inside, pixels = np.pad(supporting.to_numpy()[rows], 2), _enlarged(image)
    core = inside[2:-2, :-4] & inside[2:-2, 4:] & inside[:-4, 2:-2] & inside[4:, 2:-2]
    # Dimming the rest shows which side of a contour is meant.
    pixels -= pixels // 4 * ~inside[2:-2, 2:-2, None]
    pixels[inside[2:-2, 2:-2] & ~core] = YELLOW
    legend = f"Outlined: the {supporting.sum()} of {len(weights)} segments that clearly support it."
    return _png(_captioned(pixels, [caption[0], legend, *caption[1:]], 0))


def heat_map(
    image: np.ndarray,
    segments: np.ndarray,
    weights: pd.DataFrame,
    class_names: Sequence[str],
    caption: Sequence[str],
) -> bytes:
    """A PNG of the grey image, tinted by each clear weight, above its colour scale."""
    shown = (weights["weight"] * weights["clear"]).to_numpy()
    largest = np.abs(shown).max()
    grey = np.asarray(Image.fromarray(image).convert("L")) // 2 + 120
    tints = _tints(shown / (largest or 1)).take(_rows(segments, weights), axis=0)
    legend = "Grey segments cannot be told from zero."
    lines = [caption[0], legend, *caption[1:]]
    picture = _captioned(_enlarged(_tinted(grey, tints)), lines, 2 * _LINE if largest else 0)
    if largest:
        _draw_scale(picture, largest, class_names)
    return _png(picture)


def _rows(segments: np.ndarray, weights: pd.DataFrame) -> np.ndarray:
    return weights.index.get_indexer(segments.ravel()).reshape(segments.shape)


def _enlarged(pixels: np.ndarray) -> np.ndarray:
    factor = -(-_SMALLEST_WIDTH // max(pixels.shape[:2]))
    return pixels.repeat(factor, axis=1).repeat(factor, axis=0) if factor > 1 else pixels.copy()


def _tints(shares: np.ndarray) -> np.ndarray:
    colours = np.where(shares[:, None] > 0, *map(ImageColor.getrgb, (VERMILION, BLUE)))
    return np.c_[colours, np.abs(shares) * _STRONGEST_TINT * 255].astype(np.uint8)


def _tinted(grey: np.ndarray, tints: np.ndarray) -> np.ndarray:
    under = Image.fromarray(grey).convert("RGBA")
    return np.asarray(Image.alpha_composite(under, Image.fromarray(tints)).convert("RGB"))


def _draw_scale(picture: Image.Image, largest: float, class_names: Sequence[str]) -> None:
    width, top = picture.width - 2 * _MARGIN, picture.height - 2 * _LINE - _MARGIN // 2
    tints = np.tile(_tints(np.linspace(-1, 1, width)), (_LINE - 4, 1, 1))
    bar = _tinted(np.full(tints.shape[:2], 200, np.uint8), tints)
    picture.paste(Image.fromarray(bar), (_MARGIN, top + 2))
    negative, positive = class_names
    draw, font = ImageDraw.Draw(picture), ImageFont.truetype(_FONT_FILE, _FONT_SIZE)
    draw.text((_MARGIN, top + _LINE), f"−{largest:.2g}: {negative}", "black", font)
    draw.text((_MARGIN + width, top + _LINE), f"+{largest:.2g}: {positive}", "black", font, "ra")


def _captioned(pixels: np.ndarray, caption: Sequence[str], room: int) -> Image.Image:
    height, width = len(pixels), max(pixels.shape[1], _SMALLEST_WIDTH)
    lines = [line for text in caption for line in textwrap.wrap(text, width // _LETTER_WIDTH)]
    picture = Image.new("RGB", (width, height + _LINE * len(lines) + 2 * _MARGIN + room), "white")
    picture.paste(Image.fromarray(pixels))
    # A font for each picture: FreeType's faces must not be shared between threads.
    draw, font = ImageDraw.Draw(picture), ImageFont.truetype(_FONT_FILE, _FONT_SIZE)
    for number, line in enumerate(lines):
        draw.text((_MARGIN, height + _MARGIN + number * _LINE), line, "black", font)
    return picture


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()
