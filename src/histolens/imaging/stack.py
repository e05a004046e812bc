"""Many images of one size that stay on disk and are read a few at a time."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from copy import copy
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.lib import format as npy

from histolens.scratch import scratch_file

_BYTES_AT_ONCE = 2**23


class _SharedFile:
    """One open file for a stack and all its selections, closed when the last of them goes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()
        weakref.finalize(self, file.close)

    @classmethod
    def open(cls, path: str | Path) -> Self:
        return cls(Path(path).absolute().open("rb"))

    def fill(self, target: np.ndarray, offset: int) -> None:
        with self._lock:
            self._file.seek(offset)
            if self._file.readinto(target.data) != target.nbytes:  # type: ignore[attr-defined]
                raise OSError(f"{self._file.name} is cut short.")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.open, (self._file.name,)


class ImageStack:
    """Reads like an (N, H, W, 3) uint8 array; indexing it gives NumPy arrays.

    A memory map would do the same, but every page that it has touched counts as the process's.
    """

    dtype, ndim = np.dtype(np.uint8), 4

    def __init__(self, file: _SharedFile, offsets: np.ndarray, image_shape: Iterable[int]) -> None:
        self._file, self._offsets, self._image_shape = file, offsets, tuple(map(int, image_shape))

    @classmethod
    def open(cls, path: Path) -> Self:
        """The images in a ``.npy`` file."""
        mapped = np.load(path, mmap_mode="r")
        offsets = mapped.offset + np.arange(len(mapped)) * prod(mapped.shape[1:])
        return cls(_SharedFile.open(path), offsets, mapped.shape[1:])

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._image_shape)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        offsets = self._offsets[rows]
        flat = np.ravel(offsets)
        images = np.empty((len(flat), *self._image_shape), np.uint8)
        # Neighbours in the file come in one read.
        starts = np.flatnonzero(np.diff(flat, prepend=flat[:1]) != prod(self._image_shape))
        for start, stop in zip(starts, [*starts[1:], len(flat)], strict=False):
            self._file.fill(images[start:stop], flat[start])
        images = images.reshape(*np.shape(offsets), *self._image_shape)
        return images[(*[slice(None)] * np.ndim(offsets), *rest)]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (image for block in blocks(self) for image in block)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self[:].astype(dtype or self.dtype, copy=False)

    def select(self, rows: np.ndarray) -> Self:
        """These rows, still unread."""
        chosen = copy(self)
        chosen._offsets = self._offsets[rows]
        return chosen


Images = np.ndarray | ImageStack


def blocks(images: Images) -> Iterator[np.ndarray]:
    step = max(1, _BYTES_AT_ONCE // prod(images.shape[1:]))
    return (images[start : start + step] for start in range(0, len(images), step))


def save_images(images: Images, path: Path) -> None:
    """Write what ``numpy.save`` would, a block at a time."""
    with path.open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": images.shape}
        npy.write_array_header_1_0(file, header)
        for block in blocks(images):
            file.write(np.ascontiguousarray(block).data)


class Spool:
    """Takes (H, W, 3) uint8 images as they are made, and holds none of them in memory."""

    def __init__(self) -> None:
        self._writer = scratch_file()
        self._file = _SharedFile(self._writer)
        self.shapes: list[tuple[int, ...]] = []

    def extend(self, images: Iterable[np.ndarray]) -> Self:
        for image in images:
            self._writer.write(np.ascontiguousarray(image, np.uint8).data)
            self.shapes.append(image.shape)
        return self

    def __iter__(self) -> Iterator[np.ndarray]:
        for offset, shape in zip(self._offsets(), self.shapes, strict=True):
            yield ImageStack(self._file, np.array([offset]), shape)[0]

    def stack(self) -> ImageStack:
        """All the images, which must have one shape. Add no more after this."""
        (shape,) = set(self.shapes)
        return ImageStack(self._file, self._offsets(), shape)

    def _offsets(self) -> np.ndarray:
        sizes = np.prod(self.shapes, axis=1)
        return sizes.cumsum() - sizes
