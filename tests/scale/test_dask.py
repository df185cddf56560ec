"""Dask arrays, frames and files on a real cluster of two worker processes."""

import contextlib
import os
import socket

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit.inputs.cluster import read_on_cluster
from gradfit.tables import ReadOptions, read_table
from gradfit_plugins import Checkpoint, Gamma, IterationCap, Momentum, Poisson, Polynomial, Ridge

RNG = np.random.default_rng(6)
X = RNG.normal(size=(3000, 4)) * [1, 10, 100, 0.1] + [0, 50, 0, 3]
Y = X @ [1, 0.2, 0.01, 5] + RNG.normal(size=3000)


def start_cluster():
    return distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # Even with no dashboard, the scheduler would take a fixed port for its health page.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture
def own_client():
    """For a test that kills a worker, which a LocalCluster does not always replace."""
    with start_cluster() as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        yield client


def assert_same(found, expected):
    assert (found.names, found.rows_used) == (expected.names, expected.rows_used)
    assert_allclose(found.theta, expected.theta, rtol=1e-9)


def test_arrays_in_any_chunks_without_a_cluster():
    x, weight = da.from_array(X, chunks=(700, 3)), RNG.random(3000)
    result = gradfit.fit(x, da.from_array(Y[:, None], chunks=1100), sample_weight=weight)
    design = np.c_[np.ones(3000), X] * np.sqrt(weight)[:, None]
    assert_allclose(result.theta, np.linalg.lstsq(design, Y * np.sqrt(weight))[0], rtol=1e-9)
    assert_allclose(result.predict(x), result.predict(X))


def test_chunks_of_unknown_or_no_length():
    x, y, kept = (
        da.from_array(X, chunks=(700, 4)),
        da.from_array(Y, chunks=700),
        np.arange(3000) > 800,
    )
    mask = da.from_array(kept, chunks=700)
    assert_same(gradfit.fit(x[mask], y[mask]), gradfit.fit(X[kept], Y[kept]))


def test_a_series_must_line_up_with_its_frame(awkward):
    frame = dd.from_pandas(awkward, npartitions=3)
    assert_same(gradfit.fit(frame[["year"]], frame.y), gradfit.fit(awkward[["year"]], awkward.y))
    recut = gradfit.fit(frame[["year"]], frame.y.repartition(npartitions=7))
    assert_same(recut, gradfit.fit(awkward[["year"]], awkward.y))
    with pytest.raises(InputError, match="index of 'y' differs"):
        gradfit.fit(frame[["year"]], frame.y.map_partitions(lambda part: part[::-1]))
    with pytest.raises(InputError, match="x has 6,000 rows, but 'y' has 5"):
        gradfit.fit(frame[["year"]], np.ones(5))


def test_partitions_are_read_by_name():
    whole = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
    pieces = [whole[:1500], whole[1500:].iloc[:, ::-1], whole[:9].drop(columns="b")]
    good, bad = (dd.from_map(lambda p: p, pieces[:n], enforce_metadata=False) for n in (2, 3))
    assert_same(gradfit.fit(good, "y"), gradfit.fit(whole, "y"))
    with pytest.raises(InputError, match="lacks the frame's column 'b'"):
        gradfit.fit(bad, "y")


def test_rows_stay_together_after_a_merge():
    left = pd.DataFrame({"x": X[:, 0], "firm": np.arange(3000) % 40, "y": Y})
    right = pd.DataFrame({"firm": range(40), "u": X[:40, 1]})
    lazy, whole = dd.from_pandas(left, 4).merge(dd.from_pandas(right, 3)), left.merge(right)
    result, expected = (
        gradfit.fit(d[["x", "u"]], d.y, cluster=d.firm, offset=d.x.mean()) for d in (lazy, whole)
    )
    assert_allclose(result.theta, expected.theta, rtol=1e-9)
    assert_allclose(result.summary().standard_errors, expected.summary().standard_errors)
    for x, y in [(lazy[["x"]], lazy.y.compute().to_numpy()), (lazy[["x"]].values, lazy.y.values)]:
        with pytest.raises(InputError, match="persist"):
            gradfit.fit(x, y)
    with pytest.raises(InputError, match="persist"):
        result.predict(lazy, offset=0)
    assert result.score(lazy, "y", offset=0) == pytest.approx(expected.score(whole, "y", offset=0))
    kept = lazy.persist()
    assert_same(gradfit.fit(kept[["x"]], kept.y.values), gradfit.fit(whole[["x"]], whole.y))


def test_a_users_cost_runs_on_the_workers(client, tmp_path):
    class Asymmetric:
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            (tmp_path / f"{os.getpid()} {len(y)}").touch()
            weight = np.where(z > y, 3.0, 1.0)
            return weight * (z - y) ** 2 / 2, weight * (z - y)

    found = gradfit.fit(da.from_array(X, chunks=(750, 4)), Y, plugins=[Asymmetric()])
    whole_partitions = {int(path.name.split()[0]) for path in tmp_path.glob("* 750")}
    assert whole_partitions
    assert whole_partitions <= set(client.run(os.getpid).values())
    assert_same(found, gradfit.fit(X, Y, plugins=[Asymmetric()]))


def test_frames_with_gaps_and_a_late_level(client, awkward):
    options = {"missing": "impute", "counts": "w", "plugins": [Poisson(), Ridge(0.01)]}
    found = gradfit.fit(dd.from_pandas(awkward, npartitions=3), "y", **options)
    expected = gradfit.fit(awkward, "y", **options)
    assert_same(found, expected)
    assert found.notes == expected.notes


def test_the_first_bad_row_is_the_one_named(client):
    y = np.abs(Y)
    y[[1700, 2900]] = -1
    with pytest.raises(InputError, match="'y' is -1 in row 1700"):
        gradfit.fit(da.from_array(X, chunks=(750, 4)), y, plugins=[Gamma()])


@pytest.fixture
def files(awkward, tmp_path):
    """The second has its columns in another order, and the last only one row."""
    parts = [awkward[:2500], awkward[2500:-1].iloc[:, ::-1], awkward[-1:].assign(dose=np.nan)]
    for at, part in enumerate(parts):
        part.to_csv(tmp_path / f"{at}.csv", index=False, sep=";", decimal=",")
    return sorted(tmp_path.iterdir())


def test_files_are_read_on_the_workers_by_the_same_rules(cluster, files):
    options = {"missing": "impute", "plugins": [Polynomial(2, cross_terms=False)]}
    with read_on_cluster(cluster.scheduler_address, files) as table:
        assert_same(
            gradfit.fit(table, "y", **options), gradfit.fit(read_table(files), "y", **options)
        )
        with pytest.raises(InputError, match=r"'w' is 0 in line \d+ of .*0\.csv"):
            gradfit.fit(table, "w", features="year", plugins=[Gamma()])


def test_files_that_disagree_or_are_absent(cluster, tmp_path):
    address, (a, b, c) = cluster.scheduler_address, (tmp_path / f"{name}.csv" for name in "abc")
    a.write_text("g,y\n1,1\n2,2\n1,3\n")
    b.write_text("g,y\nlow,7\nlow,9\n")
    clash = r"'g' holds numbers, but also 'low' on line 2 of .*b\.csv"
    with read_on_cluster(address, [a, b]) as table, pytest.raises(InputError, match=clash):
        gradfit.fit(table)
    with read_on_cluster(address, [a, b], ReadOptions(text="g")) as table:
        assert_allclose(gradfit.fit(table).theta, [2, 0, 6], atol=1e-12)
    with pytest.raises(InputError, match=r"Cannot read .*c\.csv"):
        read_on_cluster(address, [a, c])
    a.write_text("g,y\n1 kg,1\n2 kg,2\n")
    b.write_text("g,y\n300 g,7\n400 g,9\n")
    with read_on_cluster(address, [a, b]) as table, pytest.raises(InputError, match="mixes units"):
        gradfit.fit(table)
    c.write_text("h,y\n1,2\n")
    with pytest.raises(InputError, match="columns are not those of"):
        read_on_cluster(address, [a, c])


@pytest.mark.parametrize("kind", ["frame", "files"])
def test_a_worker_may_die_in_the_middle_of_a_fit(own_client, awkward, files, tmp_path, kind):
    armed, parent = tmp_path / "armed", os.getpid()

    class Fatal:
        """Poisson's cost. After the first step, the next worker to compute it dies."""

        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            if os.getpid() != parent:
                with contextlib.suppress(FileNotFoundError):
                    armed.rename(tmp_path / "died")
                    os._exit(1)
            return np.exp(z) - y * z, np.exp(z) - y

        @gradfit.hookimpl
        def on_iteration(self, state):
            if state.iteration == 1:
                armed.touch()

    def keep_files_on_disk():
        from gradfit.tables import storage

        storage.MEMORY_BYTES = 1000

    own_client.run(keep_files_on_disk)
    with read_on_cluster(own_client.scheduler.address, files) as table:
        x = table if kind == "files" else dd.from_pandas(awkward, npartitions=4)
        found = gradfit.fit(x, "y", missing="drop", plugins=[Fatal()])
    assert (tmp_path / "died").exists()
    in_memory = read_table(files) if kind == "files" else awkward
    assert_same(found, gradfit.fit(in_memory, "y", missing="drop", plugins=[Poisson()]))


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr("gradfit.inputs.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            read_on_cluster(f"tcp://127.0.0.1:{deaf.getsockname()[1]}", ["rows.csv"])


def test_a_mask_survives_other_chunks_and_no_rows_get_no_predictions():
    hidden = np.arange(len(Y)) % 10 == 0
    y = da.from_array(np.ma.array(np.where(hidden, -999, Y), mask=hidden), chunks=700)
    result = gradfit.fit(da.from_array(X, chunks=1000), y, missing="drop")
    assert_allclose(result.theta, gradfit.fit(X[~hidden], Y[~hidden]).theta)
    frame = dd.from_pandas(pd.DataFrame(X, columns=result.names[1:]), npartitions=2)
    assert result.predict(frame[frame[result.names[1]] > 99]).shape == (0,)


@pytest.mark.parametrize(
    ("lists", "order"),
    [
        (["low mid", "mid high", "low high"], "low mid high"),
        (["mid", "low mid high", "high"], "low mid high"),
        (["low mid", "low high"], "high low mid"),  # nothing puts mid before high
        (["low mid high", "high mid low"], "high low mid"),
    ],
)
def test_partitions_that_each_list_some_of_the_levels(lists, order):
    doses = [pd.Categorical(levels.split() * 4, levels.split()) for levels in lists]
    parts = [pd.DataFrame({"dose": d, "y": RNG.normal(size=len(d))}) for d in doses]
    meta = parts[0][:0].astype({"dose": "category"})
    frame = dd.from_map(lambda at: parts[at], range(len(parts)), meta=meta, enforce_metadata=False)
    whole = pd.concat(parts).astype({"dose": str})
    assert_same(gradfit.fit(frame, "y"), gradfit.fit(whole, "y", levels={"dose": order.split()}))


@pytest.mark.filterwarnings("ignore::gradfit.ConvergenceWarning")
def test_a_checkpoint_with_dropped_rows_moves_from_memory_to_dask(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y})
    frame.loc[[3, 1500], "a"] = np.nan

    def fit(rows, *plugins):
        return gradfit.fit(rows, "y", plugins=[Momentum(1e-4), *plugins], missing="drop")

    path = tmp_path / "run.json"
    fit(frame, Checkpoint(path), IterationCap(3))
    resumed = fit(dd.from_pandas(frame, npartitions=3), Checkpoint(path), IterationCap(6))
    assert_same(resumed, fit(frame, IterationCap(6)))
