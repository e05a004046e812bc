"""A folder of many files, each made only when it is written."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kedro_datasets._typing import ImagePreview

from histolens.datasets.versioned import AtomicDataset
from histolens.workers import map_work, on_cluster


class FolderDataset(AtomicDataset[dict[str, Any]]):
    """Takes each file's name with its bytes, or a function that makes them. Loads as paths."""

    always_holds = ("pixels", "names")

    def write(self, content: dict[str, bytes | Callable[[], bytes]], path: Path) -> None:
        def write_one(name: str) -> None:
            made = content[name]
            (path / name).write_bytes(made() if callable(made) else made)

        path.mkdir()
        with on_cluster(None):  # what the files are made from is here
            list(map_work(write_one, list(content), f"Writing {path.name}"))

    def read(self, path: Path) -> dict[str, Path]:
        return {file.name: file for file in sorted(path.iterdir())}

    def preview(self) -> ImagePreview:
        from histolens.datasets.previews import contact_sheet

        pictures = [file for file in self.load().values() if file.suffix in (".png", ".jpg")]
        return contact_sheet(pictures[:6], 2, 450)
