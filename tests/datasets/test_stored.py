import numpy as np
import pandas as pd
import pytest
from kedro.io import DatasetError

from histolens.datasets.stored import ArraysDataset, JsonDataset, TableDataset


def test_a_failed_save_leaves_nothing_to_load(tmp_path):
    class Failing(JsonDataset):
        def write(self, content, path):
            path.write_text("[1, ")
            assert JsonDataset(str(tmp_path / "[a]/d.json")).load() == [1]  # as after a kill
            raise OSError("disk full")

    JsonDataset(str(tmp_path / "[a]/d.json")).save([1])
    with pytest.raises(DatasetError, match="disk full"):
        Failing(str(tmp_path / "[a]/d.json")).save([1, 2])
    assert JsonDataset(str(tmp_path / "[a]/d.json")).load() == [1]
    assert [path.name for path in (tmp_path / "[a]").iterdir()] == ["d.json"]


def test_a_newer_format_is_refused(tmp_path):
    dataset = JsonDataset(str(tmp_path / "d.json"))
    dataset.save(1)
    next(tmp_path.rglob("format.json")).write_text('{"version": 2}')
    with pytest.raises(DatasetError, match="newer histolens"):
        dataset.load()


def test_text_stays_text(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "007"], "value": [-1.5, 2]})
    dataset = TableDataset(str(tmp_path / "t.parquet"))
    dataset.save(table)
    pd.testing.assert_frame_equal(dataset.load(), table)
    lines = next(tmp_path.rglob("*.csv")).read_text("utf-8-sig").splitlines()
    assert lines == ["'=name,value", "'=1+1,-1.5", "007,2.0"]


def test_arrays_that_are_not_contiguous(tmp_path):
    dataset, array = ArraysDataset(str(tmp_path / "a.safetensors")), np.arange(6.0).reshape(2, 3).T
    dataset.save({"a": array})
    np.testing.assert_array_equal(dataset.load()["a"], array)


def test_a_save_draws_one_version(tmp_path, monkeypatch):
    versions = iter(["first", "second"])
    monkeypatch.setattr("kedro.io.core.generate_timestamp", lambda: next(versions))
    dataset = JsonDataset(str(tmp_path / "d.json"))
    dataset.save(1)
    assert dataset.list_versions(full_path=False) == ["first"]
