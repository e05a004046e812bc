"""A quick slice of ``benchmarks/crash_study.py``."""

import shutil

import pandas as pd

from histolens.runs.manifest import all_manifests
from tests.projects import finish, kedro_command, start, table


def test_a_kill_a_failed_write_and_two_runs_at_once_change_no_result(finished, project):
    shutil.rmtree(project / "data")
    with start(project, "-u", *kedro_command()) as killed:
        next(line for line in killed.stdout if "Building measure_concepts" in line)
        killed.kill()
    assert not all_manifests(project)

    small_files = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6));"
        "runpy.run_module('kedro', run_name='__main__')"
    )
    finish(start(project, "-c", small_files, *kedro_command()[2:]), status=1)
    assert [manifest.status for manifest in all_manifests(project)] == ["failed"]

    for output in map(finish, [start(project, *kedro_command()) for _ in range(2)]):
        pd.testing.assert_frame_equal(
            table(project, output, "concept_scores"), table(*finished, "concept_scores")
        )
