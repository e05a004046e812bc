"""Labelled patches from class folders."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from histolens.cohorts.classes import KNOWN_CLASSES, order_classes
from histolens.cohorts.image_set import ImageSet
from histolens.cohorts.options import CohortOptions
from histolens.cohorts.patients import patient_in_name
from histolens.errors import InputError, listing
from histolens.imaging.images import find_images, read_all, read_image, read_image_and_mpp, resize

MAX_PATCH_BYTES = 16 * 2**30
_SIZE_TOLERANCE = 0.1
_RESOLUTION_TOLERANCE = 0.02
_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("valid", "val", "validation"), "valid"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def list_patches(folder: Path, options: CohortOptions) -> tuple[pd.DataFrame, tuple[str, str]]:
    """The table of the patches below a folder (id, label, patient, split), and the class names.

    An id is a path below the folder. Its folders are, in any order, a class, optionally a split
    and optionally a patient.
    """
    ids = [path.relative_to(folder).as_posix() for path in find_images(folder)]
    parents = [name.casefold().split("/")[:-1] for name in ids]
    splits = [
        next((_SPLIT_FOLDERS[p] for p in path if p in _SPLIT_FOLDERS), None) for path in parents
    ]
    parents = [[part for part in path if part not in _SPLIT_FOLDERS] for path in parents]
    if loose := [name for name, path in zip(ids, parents, strict=True) if not path]:
        raise InputError(f"These images in {folder} are in no class folder: {listing(loose)}.")
    if any(splits) and not all(splits):
        outside = [name for name, split in zip(ids, splits, strict=True) if not split]
        raise InputError(f"These images in {folder} are in no split folder: {listing(outside)}.")

    level = _class_level(parents, options.positive_class)
    classes = [path.pop(level) for path in parents]
    class_names = order_classes(classes, options.positive_class, folder)
    # A folder that holds every image, as left by unpacking an archive, is no patient.
    shared = set(parents[0]).intersection(*parents)
    patients = [
        patient_in_name(name, options.patient_pattern)
        or next((part for part in path if part not in shared), None)
        for name, path in zip(ids, parents, strict=True)
    ]
    labels = [class_names.index(name) for name in classes]
    table = pd.DataFrame({"id": ids, "label": labels, "patient": patients, "split": splits})
    if options.centre_pattern:
        table["centre"] = [patient_in_name(name, options.centre_pattern) for name in ids]
    return table, class_names


def _class_level(parents: list[list[str]], positive: str | None) -> int:
    known = {positive.casefold()} if positive else KNOWN_CLASSES
    levels = [set(names) for names in zip(*parents, strict=False)]
    return max(range(len(levels)), key=lambda i: (len(levels[i]) == 2, bool(levels[i] & known)))


def read_patches(folder: Path, stated_mpp: float | None, options: CohortOptions) -> ImageSet:
    """Read every patch, at one resolution and size. A file's own resolution wins."""
    table, class_names = list_patches(folder, options)
    paths = [folder / name for name in table["id"]]
    _refuse_oversized(paths, folder)
    read = read_all(read_image_and_mpp, paths, "Reading patches")
    resolutions = np.array([mpp or stated_mpp or np.nan for _, mpp in read])
    if np.isnan(resolutions).any():
        raise InputError(
            f"{paths[np.isnan(resolutions).argmax()]} states no resolution. "
            "Give its microns per pixel with data.patches_mpp."
        )
    common = float(np.quantile(resolutions, 0.5, method="higher"))
    images = [
        image
        if abs(scale - 1) <= _RESOLUTION_TOLERANCE
        else resize(image, round(image.shape[0] * scale), round(image.shape[1] * scale))
        for (image, _), scale in zip(read, resolutions / common, strict=True)
    ]
    del read
    return ImageSet(_stack_centres(images, paths), table, common, class_names=class_names)


def _refuse_oversized(paths: list[Path], folder: Path) -> None:
    try:
        size = read_image(paths[0]).nbytes * len(paths)
    except InputError:
        return  # named in a moment, with all the others like it
    if size > MAX_PATCH_BYTES:
        raise InputError(
            f"The patches in {folder} hold {size / 2**30:.0f} GiB of pixels; the limit is "
            f"{MAX_PATCH_BYTES / 2**30:.0f} GiB. Use fewer or smaller patches."
        )


def _stack_centres(images: list[np.ndarray], paths: list[Path]) -> np.ndarray:
    """Crop to the size that all share. Empties the list, so the pixels are held only once."""
    shapes = np.array([image.shape[:2] for image in images])
    usual = Counter(map(tuple, shapes.tolist())).most_common(1)[0][0]
    odd = np.flatnonzero((np.abs(shapes / usual - 1) > _SIZE_TOLERANCE).any(axis=1))
    if odd.size:
        named = listing(f"{paths[i]} ({shapes[i, 1]}×{shapes[i, 0]})" for i in odd)
        raise InputError(
            f"Most patches are {usual[1]}×{usual[0]} px, but these are far from it: {named}. "
            "Crop or remove them."
        )
    height, width = shapes.min(axis=0)
    stacked = np.empty((len(images), height, width, 3), np.uint8)
    for row in reversed(range(len(images))):
        top, left = (shapes[row] - (height, width)) // 2
        stacked[row] = images.pop()[top : top + height, left : left + width]
    return stacked
