"""``bundle_0.1.0.zip`` is a small run on the phantom, exported by that release."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from histolens import load_classifier
from histolens.cohorts.image_set import ImageSet
from histolens.runs.handoff.bundle import import_run
from tests.projects import clone, kedro, table


@pytest.fixture
def imported(tmp_path):
    run = import_run(Path(__file__).with_name("bundle_0.1.0.zip"), clone(tmp_path), "old", ())
    return {name: tmp_path / stored.path for name, stored in run.datasets.items()}


def test_a_stored_classifier_gives_the_probabilities_that_it_gave(imported):
    found = load_classifier(imported["classifier"])(ImageSet.load(imported["test_patches"]).images)
    expected = pd.read_parquet(imported["test_predictions"])["probability"]
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_the_run_goes_on_with_the_same_scores(imported, tmp_path):
    scores = table(tmp_path, kedro(tmp_path, env="old"), "concept_scores")
    expected = pd.read_parquet(imported["concept_scores"])
    np.testing.assert_allclose(scores[["r2", "effect"]], expected[["r2", "effect"]], atol=1e-3)
    assert "slides.mpp changed" in kedro(tmp_path, "slides.mpp=2", env="old", status=1)


def test_a_project_with_that_releases_catalog_gets_the_new_datasets(tmp_path):
    path = clone(tmp_path) / "conf/base/catalog.yml"
    catalog = {k: v for k, v in yaml.safe_load(path.read_text()).items() if "slide" not in k}
    del catalog["patch_files"]["instead"]
    path.write_text(yaml.safe_dump(catalog))
    (tmp_path / "slides").mkdir()
    given = "data.patches=null,data.slides=slides"
    assert "There are no slides" in kedro(tmp_path, given, pipeline="cnn_training", status=1)
