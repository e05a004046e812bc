import time
from contextlib import suppress
from urllib.request import urlopen

import mlflow
import numpy as np
import pytest
from mlflow import MlflowClient

from histolens import load_classifier
from tests.projects import free_port, kedro, start


def runs_at(uri):
    client = MlflowClient(uri)
    return client, client.search_runs(client.get_experiment_by_name("histolens").experiment_id)


@pytest.fixture
def server(tmp_path):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///server.db"
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with start(tmp_path, "-m", "mlflow", "server", *options.split(), **quiet) as process:
        for _ in range(240):
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                break
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
        process.terminate()


def test_a_server_gets_the_report_and_a_model_that_predicts(project, server, tmp_path, monkeypatch):
    kedro(project, MLFLOW_TRACKING_URI=server)
    kedro(project, "data.nuclei=nowhere", MLFLOW_TRACKING_URI=server, status=1)
    client, (failed, run) = runs_at(server)
    assert (run.info.status, failed.info.status) == ("FINISHED", "FAILED")
    assert f"{run.data.tags['kedro_run']}.html" in [
        f.path for f in client.list_artifacts(run.info.run_id)
    ]
    assert not (project / "mlflow.db").exists()

    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    model = mlflow.pyfunc.load_model(run.data.tags["model.classifier"], dst_path=tmp_path)
    images = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    expected = load_classifier(project / "data/06_models/classifier.safetensors")(images)
    np.testing.assert_array_equal(model.predict(images), expected)


def test_a_server_that_is_down_loses_nothing(project):
    output = kedro(project, MLFLOW_TRACKING_URI=f"http://127.0.0.1:{free_port()}")
    assert "this run goes to mlflow.db" in output
    assert "br.area" in runs_at(f"sqlite:///{project / 'mlflow.db'}")[1][0].data.metrics
