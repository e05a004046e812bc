"""Regions of a pyramidal TIFF straight from its tiles, without OpenSlide's compositing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from tifffile import TiffFile

_CACHED_BYTES = 2**26


@contextmanager
def tile_reader(path: Path, level: int) -> Iterator[Callable[[int, int, int], np.ndarray | None]]:
    """Reads the square (left, top, side) of a level; None if a tile is absent or not plain RGB."""
    with TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        page = sorted((p for p in pages if p.is_tiled), key=lambda p: -p.imagewidth)[level]
        height, width = page.tilelength, page.tilewidth
        across = -(-page.imagewidth // width)

        @lru_cache(_CACHED_BYTES // (3 * height * width))
        def tile(row: int, column: int) -> np.ndarray | None:
            index = row * across + column
            file.filehandle.seek(page.dataoffsets[index])
            data = file.filehandle.read(page.databytecounts[index])
            try:
                pixels = page.decode(data or None, index, jpegtables=page.jpegtables)[0]
            except (ValueError, RuntimeError):
                return None  # OpenSlide reads it, or says what is wrong
            if pixels is None or (pixels.shape, pixels.dtype) != ((1, height, width, 3), np.uint8):
                return None
            return pixels[0]

        def read(left: int, top: int, side: int) -> np.ndarray | None:
            if left + side > page.imagewidth or top + side > page.imagelength:
                return None
            region = np.empty((side, side, 3), np.uint8)
            for y in range(top - top % height, top + side, height):
                for x in range(left - left % width, left + side, width):
                    if (pixels := tile(y // height, x // width)) is None:
                        return None
                    region[
                        max(y - top, 0) : y + height - top, max(x - left, 0) : x + width - left
                    ] = pixels[max(top - y, 0) : top + side - y, max(left - x, 0) : left + side - x]
            return region

        yield read
