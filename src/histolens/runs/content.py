"""Digests of files and folders, by content and never by location."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from histolens.errors import InputError
from histolens.imaging.files import file_names
from histolens.runs.json_files import read_json, write_json

# A file could change again within one tick of a coarse file-system clock and look the same.
_SETTLING_NANOSECONDS = 2 * 10**9


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def content_digest(path: Path, cache_folder: Path) -> str:
    """A digest of a file, or of a folder's files and their relative names.

    A file is read again only if its size, inode or times have changed.
    """
    cache_file = cache_folder / f"{digest_of(str(path.resolve()))}.json"
    cached = read_json(cache_file) or {}
    settled, digests = {}, {}
    for name in file_names(path) if path.is_dir() else [""]:
        file = f"{path}/{name}" if name else str(path)
        try:
            status = os.stat(file)  # noqa: PTH116 - Path objects would double the time
            stamp = [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
            *known_stamp, digests[name] = cached.get(name, [None])
            if known_stamp != stamp:
                digests[name] = _file_digest(file)
        except OSError as error:
            raise InputError(f"{file} cannot be read: {error.strerror}.") from error
        if time.time_ns() - status.st_ctime_ns > _SETTLING_NANOSECONDS:
            settled[name] = [*stamp, digests[name]]
    if settled != cached:
        write_json(cache_file, settled)
    return digest_of(digests)


def _file_digest(file: str) -> str:
    digest = hashlib.sha256()
    with open(file, "rb", buffering=0) as stream:  # noqa: PTH123
        while block := stream.read(2**16):
            digest.update(block)
    return digest.hexdigest()
