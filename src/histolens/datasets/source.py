"""The user's own files, which a run reads and never writes."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError


class SourceDataset(AbstractDataset[None, Path | None]):
    """Loads as the path of a file or folder, or as None if the user gave none.

    `parameter` is the parameter that gave the path. With `required`, real data must give it.
    """

    def __init__(
        self,
        parameter: str,
        path: str | None = None,
        required: bool = False,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        self.parameter = parameter
        self.path = Path(path).expanduser() if path else None
        self.required = required
        self.metadata = metadata

    def load(self) -> Path | None:
        return self.path

    def save(self, data: None) -> None:
        raise DatasetError(f"{self.parameter} is read-only.")

    def _exists(self) -> bool:
        return self.path is not None and self.path.exists()

    def _describe(self) -> dict[str, Any]:
        return {"parameter": self.parameter, "path": self.path}
