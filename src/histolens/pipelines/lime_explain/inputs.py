"""The nodes that check what there is to explain, before any model is trained."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from histolens.errors import InputError
from histolens.explain.lime.options import LimeOptions

if TYPE_CHECKING:
    import pandas as pd


def list_for_trained(
    source: str, folder: Path | None, annotations: Path | None, options: LimeOptions
) -> pd.DataFrame:
    if options.stored_classifier:
        raise InputError("lime.stored_classifier is explained by --pipeline lime_stored.")
    if folder and source == "phantom":
        raise InputError("lime.images is given but the phantom is on; add --env public.")
    return list_new_images(folder, annotations, options)


def list_for_stored(
    file: Path | None, folder: Path | None, annotations: Path | None, options: LimeOptions
) -> pd.DataFrame:
    if file is None or folder is None:
        raise InputError("Add --params lime.stored_classifier=FILE,lime.images=FOLDER.")
    return list_new_images(folder, annotations, options)


def list_new_images(
    folder: Path | None, annotations: Path | None, options: LimeOptions
) -> pd.DataFrame:
    """The ids of the user's new images, all of them readable. Empty if there are none."""
    import pandas as pd

    from histolens.explain.lime.cases import named_cases, pair_annotations
    from histolens.explain.lime.image import check_size
    from histolens.imaging.images import image_names, read_all, read_image

    if folder is None:
        return pd.DataFrame()
    table = pd.DataFrame({"id": image_names(folder)})
    if options.ids:
        table = named_cases(table, options.ids)[["id"]]
    if options.ids or options.pick == "all":
        pair_annotations(list(table["id"]), annotations, options)

    def check(path: Path) -> None:
        check_size(read_image(path), str(path))

    read_all(check, [folder / name for name in table["id"]], "Checking images")
    return table.reset_index(drop=True)
