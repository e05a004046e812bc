"""Kill runs at random moments, and check that the next run gives the undisturbed result.

python -m benchmarks.crash_study [--small-disk DIR]

DIR is an empty folder on a file system of about 100 MB, which the study fills up.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from histolens.runs.content import content_digest
from histolens.runs.manifest import find_manifest
from tests.projects import clone, kedro, kedro_command, start, write_files

KILLS = 20


def digests(project):
    """Of every dataset that the last run used, read again from the disk."""
    with tempfile.TemporaryDirectory() as cache:
        datasets = find_manifest(project, None).datasets.items()
        return {
            name: content_digest(project / stored.path, Path(cache)) for name, stored in datasets
        }


def check(project, expected, event):
    stored = [path for path in project.glob("data/0*/[!.]*/2*Z") if path.is_dir()]
    whole = all(
        content_digest(path / path.parent.name, project / "check") in expected.values()
        for path in stored
    )
    same = "MLflow did not" not in kedro(project) and digests(project) == expected
    print(
        f"{event}: {len(stored)} versions, all whole: {whole}; next run identical: {same}",
        flush=True,
    )
    return whole and same


def full_disk(template, disk, expected):
    project = shutil.copytree(template, disk / "project")
    with (disk / "filler").open("wb") as filler:
        filler.write(bytes(shutil.disk_usage(disk).free - 3 * 2**20))
    print(kedro(project, status=1).splitlines()[-1])
    (disk / "filler").unlink()
    return check(project, expected, "Full disk")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small-disk", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        template = write_files(clone(Path(scratch, "template")))
        project, began = shutil.copytree(template, Path(scratch, "undisturbed")), time.monotonic()
        kedro(project)
        duration, expected, passed = time.monotonic() - began, digests(project), []
        for number, moment in enumerate(np.random.default_rng(0).uniform(0, duration, 5 * KILLS)):
            project = shutil.copytree(template, Path(scratch, str(number)))
            with start(project, *kedro_command()) as process:
                try:
                    process.wait(moment)
                except subprocess.TimeoutExpired:
                    process.kill()
            if process.returncode:  # a run that finished first does not count
                passed.append(check(project, expected, f"Killed at {moment:.1f} s"))
            if len(passed) == KILLS:
                break
        if arguments.small_disk:
            passed.append(full_disk(template, arguments.small_disk, expected))
    print(f"{sum(passed)} of {len(passed)} recovered")


if __name__ == "__main__":
    main()
