"""Runs may share a project, because they never overwrite. Pruning must have it to itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from histolens.errors import InputError
from histolens.runs.manifest import STATE_FOLDER


@contextmanager
def sharing(project: Path, run_id: str) -> Iterator[None]:
    folder = project / STATE_FOLDER / "locks"
    own = FileLock(folder / f"{run_id}.run")
    with FileLock(folder / "gate"):
        own.acquire()
    try:
        yield
    finally:
        own.release()


@contextmanager
def alone(project: Path) -> Iterator[None]:
    folder = project / STATE_FOLDER / "locks"
    with FileLock(folder / "gate"):
        for path in folder.glob("*.run"):
            try:
                FileLock(path).acquire(blocking=False).lock.release()
            except Timeout:
                raise InputError(f"Run {path.stem} is in progress. Try again after it.") from None
            path.unlink(missing_ok=True)
        yield
