"""The node that checks what there is to explain, before any model is trained."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from histolens.explain.lime.options import LimeOptions

if TYPE_CHECKING:
    import pandas as pd


def list_new_images(
    folder: Path | None, annotations: Path | None, options: LimeOptions
) -> pd.DataFrame:
    """The ids of the user's new images, all of them readable. Empty if there are none."""
    import pandas as pd

    from histolens.explain.lime.cases import named_cases, pair_annotations
    from histolens.explain.lime.image import check_size
    from histolens.imaging.images import find_images, read_all, read_image

    if folder is None:
        return pd.DataFrame()
    table = pd.DataFrame({"id": [p.relative_to(folder).as_posix() for p in find_images(folder)]})
    if options.ids:
        table = named_cases(table, options.ids)[["id"]]
    if options.ids or options.pick == "all":
        pair_annotations(list(table["id"]), annotations, options)

    def check(path: Path) -> None:
        check_size(read_image(path), str(path))

    read_all(check, [folder / name for name in table["id"]], "Checking images")
    return table.reset_index(drop=True)
