"""Training, validation and test splits that share no patient and no pixels."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from histolens.cohorts.image_set import ImageSet
from histolens.cohorts.options import CohortOptions
from histolens.errors import InputError, listing
from histolens.imaging.stack import Images

_DRAWS = 200


def split_patches(
    patches: ImageSet, options: CohortOptions, needed: Sequence[str] = ("train", "valid", "test")
) -> ImageSet:
    """Check the splits that were given, and draw the other `needed` ones by patient.

    Patches that belong to no split start in the first that is needed.
    """
    table = patches.table.copy()
    pixels = table.pop("digest") if "digest" in table else pixel_digests(patches.images)
    blank = pixels.isna()
    table["split"] = table["split"].fillna(needed[0])
    _refuse_leaks(table, table["patient"], "patients", "patient")
    _refuse_leaks(table, pixels, "images", "id")

    notes = [f"{blank.sum()} patches are a single colour."] if blank.any() else []
    wanted = {"test": options.test_share, "valid": options.valid_share}
    absent = set(needed[1:]) - set(table["split"].unique())
    missing = {split: share for split, share in wanted.items() if split in absent}
    if missing:
        pool = (table["split"] == "train").to_numpy()
        units = linked_units(table["patient"][pool], pixels[pool])
        labels = table["label"].to_numpy()[pool]
        table.loc[pool, "split"] = _draw_splits(units, labels, missing, options.seed)
        if patches.patients is None:
            notes.append(
                f"Patients are unknown, so the {' and '.join(missing)} patches were drawn one by "
                "one and may share patients with training. Set cohort.patient_pattern."
            )
    for split in needed:
        counts = np.bincount(table["label"][table["split"] == split], minlength=2)
        if not counts.all():
            held = " and ".join(map("{} {}".format, counts, patches.class_names))
            raise InputError(f"The {split} split has {held} patches. It needs both classes.")
    return replace(patches, table=table, notes=(*patches.notes, *notes))


def is_blank(image: np.ndarray) -> bool:
    if image[0, 0].tobytes() != image[-1, -1].tobytes():  # settles it for nearly all
        return False
    return bool((image[0] == image[0, 0]).all() and (image == image[0]).all())


def pixel_digest(image: np.ndarray) -> str | None:
    """The same text for the same pixels; None for a blank image, which has nothing to leak."""
    return None if is_blank(image) else hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()


def pixel_digests(images: Images) -> pd.Series:
    return pd.Series([pixel_digest(image) for image in images], dtype=object)


def _refuse_leaks(table: pd.DataFrame, key: pd.Series, what: str, shown: str) -> None:
    leaking = table["split"].groupby(key).transform("nunique") > 1
    if leaking.any():
        raise InputError(
            f"The same {what} are in more than one split: "
            f"{listing(table.loc[leaking, shown].unique(), 20)}. Keep each in one split."
        )


def linked_units(*keys: pd.Series) -> np.ndarray:
    """Number the sets of rows that are joined, directly or not, by sharing any key."""
    rows = np.arange(len(keys[0]))
    firsts = [pd.Series(rows).groupby(key.to_numpy()).transform("first") for key in keys]
    ends = np.concatenate([first.fillna(pd.Series(rows)).to_numpy(int) for first in firsts])
    links = coo_array((np.ones(len(ends)), (np.tile(rows, len(keys)), ends)), (len(rows),) * 2)
    return connected_components(links, directed=False)[1]


def _draw_splits(
    units: np.ndarray, labels: np.ndarray, shares: dict[str, float], seed: int
) -> np.ndarray:
    """Of many random splits of the units, the one closest to the shares in both classes."""
    names = np.array([*shares, "train"])
    wanted = np.array([*shares.values(), 1 - sum(shares.values())])
    counts = np.column_stack([np.bincount(units, labels == label) for label in (0, 1)])
    if ((counts > 0).sum(axis=0) < len(names)).any():
        negative, positive = (counts > 0).sum(axis=0)
        raise InputError(
            f"Splitting needs {len(names)} patients in each class, but there are {negative} with "
            f"negative and {positive} with positive patches. Patients who share an image count as "
            "one. Add patients, or give the splits."
        )
    sizes = np.maximum(np.rint(wanted * len(counts)), 1).astype(int)
    if (counts > 0).all(axis=1).sum() < len(counts):
        sizes = np.maximum(sizes, 2)  # patients of one class must come in pairs
    sizes[-1] = len(counts) - sizes[:-1].sum()

    def misfit(assigned: np.ndarray) -> float:
        held = np.stack([counts[assigned == split].sum(axis=0) for split in range(len(names))])
        return np.abs(held / counts.sum(axis=0) - wanted[:, None]).sum() + 10 * (held == 0).sum()

    rng = np.random.default_rng(seed)
    slots = np.repeat(np.arange(len(names)), sizes)
    return names[min((rng.permutation(slots) for _ in range(_DRAWS)), key=misfit)[units]]
