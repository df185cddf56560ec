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
FRAME["shop"] = RANDOM.integers(0, 40, 900)
FRAME = FRAME.assign(age=FRAME.age.mask(RANDOM.random(900) < 0.1)).sort_values("sold")

QUESTIONS = [
    lambda result: result.summary(),
    lambda result: result.summary(errors="hc3"),
    lambda result: result.summary(errors="newey_west", lags=5),
    lambda result: result.anova(errors="model"),
    lambda result: result.margins(),
    lambda result: result.effect_curves()["age"],
    lambda result: result.diagnostics(),
    lambda result: gradfit.compare(
        gradfit.fit(FRAME, "sold", features=["age"], missing="impute"), result
    ),
]


def assert_as_in_memory(rows, monkeypatch):
    found, expected = (gradfit.fit(x, "sold", missing="impute") for x in (rows, FRAME))
    one, other = found.summary(errors="sandwich"), expected.summary(errors="sandwich")
    assert_allclose(one.covariance, other.covariance, rtol=1e-8)
    assert one.scores == pytest.approx(other.scores, rel=1e-9)
    assert expected.score(rows) == pytest.approx(expected.score(FRAME), rel=1e-9)
    found, expected = (
        gradfit.fit(x, "sold", missing="impute", cluster="shop") for x in (rows, FRAME)
    )
    for ask in QUESTIONS:
        assert_allclose(ask(found).to_frame(), ask(expected).to_frame(), rtol=1e-6)
    for split in ("random", "forward"):
        one, other = (
            gradfit.cross_validate(
                x, "age", missing="drop", cluster="shop", holdout=0.3, split=split
            )
            for x in (rows, FRAME)
        )
        assert one.scores == pytest.approx(other.scores, rel=1e-9)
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
    settings = {
        "n_workers": 1,
        "processes": True,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        assert_as_in_memory(
            dd.from_pandas(FRAME.reset_index(drop=True), npartitions=2), monkeypatch
        )


def peak_of_summary(result):
    gradfit.fit(FRAME, "sold", missing="drop").summary()  # its imports are not to be counted
    tracemalloc.start()
    try:
        with threadpoolctl.threadpool_limits(1):
            assert result.summary(errors="sandwich").errors == "sandwich"
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_summarys_memory_does_not_grow_as_rows_by_classes_squared():
    def peak(rows):
        x, labels = RANDOM.normal(size=rows), RANDOM.integers(0, 30, rows).astype(str)
        return peak_of_summary(gradfit.fit(x, labels))

    assert peak(4000) - peak(1000) < 8 * 3000 * 30**2 / 4


def test_a_summarys_memory_does_not_grow_with_the_rows():
    def peak(rows):
        x = RANDOM.normal(size=rows)
        return peak_of_summary(gradfit.fit(x, (x + RANDOM.logistic(size=rows) > 0) * 1.0))

    assert peak(500_000) + 700_000 > peak(2_000_000)
