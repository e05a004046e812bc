"""What a run ends with: its report, its result tables, where its outputs are, and tracking."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.pipeline import Pipeline

from histolens.errors import InputError
from histolens.reporting.terminal import print_table, say
from histolens.runs.manifest import Manifest, find_manifest
from histolens.runs.report import write_report
from histolens.runs.tracking import track_run


class Outcome:
    """Tracks a run only when it ends, so a killed run never shows as finished."""

    @hook_impl
    def before_pipeline_run(self) -> None:
        self._started = time.time()

    @hook_impl
    def after_pipeline_run(self, run_params: dict[str, Any], pipeline: Pipeline) -> None:
        project = Path(run_params["project_path"])
        manifest = find_manifest(project, run_params["run_id"])
        write_report(manifest, project)
        track_run(manifest, project, self._started)
        _print_summaries(manifest, project)
        _print_outputs(manifest, project, pipeline.outputs())

    @hook_impl
    def on_pipeline_error(self, run_params: dict[str, Any]) -> None:
        project = Path(run_params["project_path"])
        # On a full disk there is no manifest to log.
        with suppress(InputError):
            track_run(find_manifest(project, run_params["run_id"]), project, self._started)


def _print_summaries(manifest: Manifest, project: Path) -> None:
    for summary in manifest.summaries(project).values():
        say(f"\n{summary['title']}", "bold")
        print_table(summary["header"], summary["rows"])
        for line in (*(found["text"] for found in summary["conclusions"]), *summary["findings"]):
            say(line)


def _print_outputs(manifest: Manifest, project: Path, last: set[str]) -> None:
    say("\nOutputs", "bold")
    for name, stored in manifest.datasets.items():
        final = name in last and not name.endswith("_summary")
        if final or Path(stored.filepath).parts[1] in ("06_models", "08_reporting"):
            path = stored.path.with_suffix(".csv") if stored.kind == "TableDataset" else stored.path
            say(f"  {os.path.relpath(project / path)}")
    say(f"\nReport: {os.path.relpath(manifest.report_in(project))}", "bold")
    say("Research software, not a diagnostic device.")
