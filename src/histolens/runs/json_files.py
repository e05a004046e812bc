"""Small files that are replaced in one step."""

import json
import uuid
from pathlib import Path
from typing import Any


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content))


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".unfinished-{uuid.uuid4().hex}")
    try:
        draft.write_text(text, "utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """The content, or None if the file is absent or was cut short by a power failure."""
    try:
        return json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return None
