"""Runs may share a project, because they never overwrite. Pruning must have it to itself."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from histolens.errors import InputError
from histolens.runs.manifest import STATE_FOLDER

SCRATCH_FOLDER = STATE_FOLDER / "scratch"

logger = logging.getLogger(__name__)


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
def workplace(project: Path, work: str) -> Iterator[Path]:
    """A folder that one run at a time has for this work. It stays if the work is cut short."""
    folder = project / SCRATCH_FOLDER / work
    lock = FileLock(project / STATE_FOLDER / "locks" / f"{work}.work")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another run, which is at work on %s", work.rpartition("_")[0])
        lock.acquire()
    try:
        yield folder
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        lock.release()


@contextmanager
def alone(project: Path) -> Iterator[None]:
    folder = project / STATE_FOLDER / "locks"
    with FileLock(folder / "gate"):
        for path in folder.glob("*.run"):
            try:
                FileLock(path).acquire(blocking=False).lock.release()
            except Timeout:
                raise InputError(f"Run {path.stem} is in progress. Try again after it.") from None
        for path in (*folder.glob("*.run"), *folder.glob("*.work")):
            path.unlink(missing_ok=True)
        yield
