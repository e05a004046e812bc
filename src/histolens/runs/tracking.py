"""One MLflow run for each ``kedro run``."""

from __future__ import annotations

import logging
import os
import re
import shutil
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from histolens.runs.manifest import STATE_FOLDER, Manifest

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENT = "histolens"

logger = logging.getLogger(__name__)


def track_run(manifest: Manifest, project: Path, started: float) -> None:
    """Log to the user's server if there is one and it answers, or else to the project's SQLite."""
    # MLflow's own default keeps trying a dead server for minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    if server := os.environ.get("MLFLOW_TRACKING_URI"):
        try:
            return _log(server, None, manifest, project, started)
        except Exception as error:
            cause = type(error).__name__  # the message may hold the address with its password
            logger.warning("The MLflow server failed (%s), so this run goes to mlflow.db.", cause)
    try:
        # Two first runs at once would both try to create the database.
        with FileLock(project / STATE_FOLDER / "locks" / "mlflow"):
            if not (database := project / "mlflow.db").exists():
                _create_database(database)
            _log(f"sqlite:///{database}", (project / "mlruns").as_uri(), manifest, project, started)
    except Exception as error:
        logger.warning("MLflow did not take this run; its datasets are saved. %s", error)


def _client(uri: str) -> MlflowClient:
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    return MlflowClient(uri)


def _create_database(path: Path) -> None:
    """Under another name: MLflow cannot use a database that was killed while being set up."""
    with tempfile.TemporaryDirectory(
        prefix=".unfinished-", dir=path.parent, ignore_cleanup_errors=True
    ) as draft:
        _client(f"sqlite:///{draft}/new.db").search_experiments()
        Path(shutil.copy(f"{draft}/new.db", f"{draft}/closed.db")).rename(path)


def _log(
    uri: str, artifacts: str | None, manifest: Manifest, project: Path, started: float
) -> None:
    from mlflow.entities import Metric, Param

    client = _client(uri)
    found = client.get_experiment_by_name(EXPERIMENT)
    experiment = found.experiment_id if found else client.create_experiment(EXPERIMENT, artifacts)

    pipelines = "+".join(manifest.pipelines)
    tags = {"pipeline": pipelines, "env": manifest.env, "kedro_run": manifest.id}
    tags |= {f"version.{name}": stored.version for name, stored in manifest.datasets.items()}
    run = client.create_run(
        experiment, int(started * 1000), tags, f"{pipelines} {manifest.id}"
    ).info
    now, metrics = int(time.time() * 1000), _valid_keys(manifest.metrics(project))
    client.log_batch(
        run.run_id,
        [Metric(key, value, now, 0) for key, value in metrics.items()],
        [Param(key, str(value)) for key, value in _valid_keys(manifest.parameters).items()],
    )
    if manifest.status == "finished":
        client.log_artifact(run.run_id, str(manifest.report_in(project)))
        _link_models(client, experiment, run.run_id, manifest, project)
    client.set_terminated(run.run_id, manifest.status.upper())


def _link_models(
    client: MlflowClient, experiment: str, run: str, manifest: Manifest, project: Path
) -> None:
    """Each classifier version is logged once, and linked from every run that uses it."""
    from mlflow.entities import LoggedModelOutput

    for name, stored in manifest.datasets.items():
        if stored.kind != "ClassifierDataset":
            continue
        wanted = f"name = '{name}' AND tags.version = '{stored.version}' AND status = 'READY'"
        if logged := client.search_logged_models([experiment], wanted):
            model = logged[0].model_id
        else:
            from histolens.runs.mlflow_model import packaged

            model = client.create_logged_model(
                experiment, name, run, {"version": stored.version}
            ).model_id
            with packaged(project / stored.path, manifest.parameters["model.backbone"]) as folder:
                client.log_model_artifacts(model, folder)
            client.finalize_logged_model(model, "READY")
        client.log_outputs(run, [LoggedModelOutput(model, 0)])
        client.set_tag(run, f"model.{name}", f"models:/{model}")


def _valid_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Under names that MLflow accepts, kept distinct."""
    valid: dict[str, Any] = {}
    for name, value in values.items():
        key = re.sub(r"[^\w. -]", "_", name)[:200]
        valid[f"{key} {len(valid)}" if key in valid else key] = value
    return valid
