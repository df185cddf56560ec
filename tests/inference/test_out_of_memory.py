"""Rows on disk or on a cluster give the in-memory figures, and memory stays flat."""

import tracemalloc

import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import gradfit
from gradfit.selection import splitting
from gradfit.tables import MemoryTable, delimited, read_table, storage

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"age": RANDOM.integers(20, 70, 900), "town": RANDOM.choice(list("abc"), 900)})
FRAME["sold"] = np.where((FRAME.age - 45) / 15 + RANDOM.logistic(size=900) > 0, "yes", "no")
FRAME = FRAME.assign(age=FRAME.age.mask(RANDOM.random(900) < 0.1)).sort_values("sold")


def assert_as_in_memory(rows, monkeypatch):
    found, expected = (gradfit.fit(x, "sold", missing="impute") for x in (rows, FRAME))
    one, other = found.summary(errors="sandwich"), expected.summary(errors="sandwich")
    assert_allclose(one.covariance, other.covariance, rtol=1e-8)
    assert one.scores == pytest.approx(other.scores, rel=1e-9)
    assert expected.score(rows) == pytest.approx(expected.score(FRAME), rel=1e-9)
    options = {"missing": "impute", "holdout": 0.3}
    gathered = gradfit.cross_validate(FRAME, "sold", **options).scores
    monkeypatch.setattr(splitting, "GATHERED_CELLS", 0)
    for x in (rows, FRAME):
        assert gradfit.cross_validate(x, "sold", **options).scores == pytest.approx(gathered, 1e-9)


def test_on_disk(tmp_path, monkeypatch):
    for at in range(3):
        FRAME[at * 300 :][:300].to_csv(tmp_path / f"{at}.csv", index=False)
    monkeypatch.setattr(storage, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1000)
    with read_table(sorted(tmp_path.iterdir())) as table:
        assert not isinstance(table, MemoryTable)
        assert_as_in_memory(table, monkeypatch)


def test_on_a_cluster(monkeypatch):
    settings = {"n_workers": 1, "processes": True, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        assert_as_in_memory(
            dd.from_pandas(FRAME.reset_index(drop=True), npartitions=2), monkeypatch
        )


def test_a_summarys_memory_does_not_grow_with_the_rows():
    def peak(rows):
        x = RANDOM.normal(size=rows)
        result = gradfit.fit(x, (x + RANDOM.logistic(size=rows) > 0) * 1.0)
        tracemalloc.start()
        try:
            assert "auc" in result.summary(errors="sandwich").scores
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    gradfit.fit(FRAME, "sold", missing="drop").summary()  # its imports are not to be counted
    with threadpoolctl.threadpool_limits(1):
        assert peak(500_000) + 700_000 > peak(2_000_000)
