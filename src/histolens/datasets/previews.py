"""Pictures for kedro-viz."""

import base64
import io
import math
from collections.abc import Sequence
from pathlib import Path

from kedro_datasets._typing import ImagePreview
from PIL import Image, ImageOps


def contact_sheet(pictures: Sequence[Image.Image | Path], columns: int, width: int) -> ImagePreview:
    """The pictures in rows, each fitted to `width` pixels, as a PNG in base 64."""
    opened = [
        Image.open(io.BytesIO(p.read_bytes())) if isinstance(p, Path) else p for p in pictures
    ]
    fitted = [ImageOps.contain(picture.convert("RGB"), (width, 2 * width)) for picture in opened]
    rows = [
        fitted[n * columns : (n + 1) * columns] for n in range(math.ceil(len(fitted) / columns))
    ]
    heights = [max(picture.height for picture in row) + 4 for row in rows]
    sheet = Image.new("RGB", (columns * (width + 4), max(sum(heights), 1)), "white")
    for number, row in enumerate(rows):
        for column, picture in enumerate(row):
            sheet.paste(picture, (column * (width + 4), sum(heights[:number])))
    encoded = io.BytesIO()
    sheet.save(encoded, "png")
    return ImagePreview(base64.b64encode(encoded.getvalue()).decode())
