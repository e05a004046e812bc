"""One MLflow run for each ``kedro run``."""

import logging
import os
import re
import time
from pathlib import Path
from typing import Any

from filelock import FileLock
from kedro.framework.hooks import hook_impl
from kedro.io import CatalogProtocol
from kedro.pipeline import Pipeline
from pydantic_core import to_jsonable_python

from histolens.parameters import flatten
from histolens.runs.outcome import figure_folders, summaries
from histolens.runs.runner import settled_versions

EXPERIMENT = "histolens"

logger = logging.getLogger(__name__)


class MlflowTracking:
    """Logs when the run ends, so a killed run never shows as finished or running."""

    @hook_impl
    def before_pipeline_run(self) -> None:
        self._started = _milliseconds()

    @hook_impl
    def after_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        self._try_to_log("FINISHED", run_params, pipeline, catalog)

    @hook_impl
    def on_pipeline_error(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        self._try_to_log("FAILED", run_params, pipeline, catalog)

    def _try_to_log(
        self, status: str, run: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        try:
            # Two first runs at once would both try to create the database.
            with FileLock(Path(run["project_path"]) / "mlflow.db.lock"):
                self._log(status, run, pipeline, catalog)
        except Exception as error:
            logger.warning("MLflow did not take this run; its datasets are saved. %s", error)

    def _log(
        self, status: str, run: dict[str, Any], pipeline: Pipeline, catalog: CatalogProtocol
    ) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Metric, Param

        logging.getLogger("mlflow").setLevel(logging.WARNING)
        project = Path(run["project_path"])
        server = os.environ.get("MLFLOW_TRACKING_URI")
        client = MlflowClient(server or f"sqlite:///{project / 'mlflow.db'}")
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            experiment_id = experiment.experiment_id
        else:
            artifacts = None if server else (project / "mlruns").as_uri()
            experiment_id = client.create_experiment(EXPERIMENT, artifacts)

        pipelines = "+".join(sorted(run["pipeline_names"] or ["all"]))
        versions = settled_versions(pipeline.datasets(), catalog)
        tags = {"pipeline": pipelines, "env": run["env"] or "local", "kedro_run": run["run_id"]}
        tags |= {f"version.{name}": version for name, version in versions.items()}
        name = f"{pipelines} {run['run_id']}"
        run_id = client.create_run(experiment_id, self._started, tags, name).info.run_id

        parameters = flatten(to_jsonable_python(catalog.load("parameters")))
        metrics = {k: v for s in summaries(pipeline, catalog) for k, v in s["metrics"].items()}
        client.log_batch(
            run_id,
            [Metric(key, value, _milliseconds(), 0) for key, value in _valid_keys(metrics).items()],
            [Param(key, str(value)) for key, value in _valid_keys(parameters).items()],
        )
        for dataset, folder in figure_folders(pipeline, catalog).items():
            client.log_artifacts(run_id, str(folder), dataset)
        client.set_terminated(run_id, status)


def _milliseconds() -> int:
    return time.time_ns() // 10**6


def _valid_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Under names that MLflow accepts, kept distinct."""
    valid: dict[str, Any] = {}
    for name, value in values.items():
        key = re.sub(r"[^\w. -]", "_", name)[:200]
        valid[f"{key} {len(valid)}" if key in valid else key] = value
    return valid
