"""Tables that stay on disk, and the memory that a fit adds."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import threadpoolctl
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit.tables import MemoryTable, read_table, storage
from gradfit_plugins import Gamma, Poisson, Polynomial


@pytest.fixture(scope="module")
def on_disk(awkward, tmp_path_factory):
    """The table in several files, so that it has many chunks."""
    folder = tmp_path_factory.mktemp("parts")
    for at in range(6):
        awkward[at * 1000 :][:1000].to_csv(folder / f"{at}.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage, "MEMORY_BYTES", 1000)
        with read_table(sorted(folder.iterdir())) as table:
            assert not isinstance(table, MemoryTable)
            assert len(list(table.map_chunks(["y"], id))) >= 6
            yield table


@pytest.mark.parametrize(
    "options",
    [
        {"missing": "drop"},
        {"missing": "impute", "counts": "w", "plugins": [Poisson()]},
        {"missing": "drop", "categorical": "w", "offset": "dose"},
        {"features": "year", "plugins": [Polynomial(3)]},
        {"y": "smokes", "missing": "drop", "features": ["y", "dose"]},
    ],
)
def test_the_answer_is_the_one_from_memory(awkward, on_disk, options):
    found, expected = (gradfit.fit(x, **{"y": "y", **options}) for x in (on_disk, awkward))
    assert (found.names, found.rows_used) == (expected.names, expected.rows_used)
    assert_allclose(found.theta, expected.theta, rtol=1e-9)


def test_it_is_also_the_right_answer(awkward, on_disk):
    result = gradfit.fit(on_disk, "y", missing="drop", plugins=[Poisson()])
    formula = "y ~ year + dose + site + smokes + w"
    expected = smf.glm(formula, awkward.dropna(), family=sm.families.Poisson()).fit(tol=1e-13)
    parts = list(result.model.predict_rows(on_disk))
    assert np.concatenate([part.ok for part in parts]).tolist() == list(awkward.notna().all(axis=1))
    assert_allclose(np.concatenate([p.predictions for p in parts]), expected.fittedvalues, 1e-8)


def test_a_fold_on_disk_learns_from_its_own_rows(awkward, on_disk):
    dataset = gradfit.fit(on_disk, "y", missing="impute").dataset
    _, dose, site, *_ = dataset.learnt_from(lambda rows: rows % 2 == 0).encoding.inputs
    assert dose.fill == pytest.approx(awkward.dose[::2].mean(), rel=1e-12)
    assert site.levels == ("north", "south", "west", "east")  # the last is in none of its rows


def test_a_refused_row_is_named_by_its_line(awkward, on_disk):
    row = awkward.index[(awkward.y > 0) & (awkward.w == 0)][0]
    place = rf"'w' is 0 in line {row % 1000 + 2} of .*{row // 1000}\.csv"
    with pytest.raises(InputError, match=place):
        gradfit.fit(on_disk, "w", features="year", sample_weight="y", plugins=[Gamma()])


@pytest.fixture(scope="module")
def large():
    x = np.random.default_rng(5).normal(size=(200_000, 40))
    return x, x @ np.arange(40.0)


@pytest.mark.parametrize("form", ["pandas", "polars", "gaps", "categories"])
def test_no_second_copy_of_x_is_made(large, form):
    x, y = large
    options = {"missing": "impute"} if form == "gaps" else {}
    if form == "gaps":
        given = x.copy()
        given[:, 0] = np.where(np.arange(len(y)) % 7, x[:, 0], np.nan)
    else:
        given = pl.DataFrame(x) if form == "polars" else pd.DataFrame(x)
    if form == "categories":
        given["group"] = pd.Categorical(np.arange(len(y)) % 5)
    gradfit.fit(given[:100], y[:100], **options).predict(given[:100])
    with threadpoolctl.threadpool_limits(1):
        tracemalloc.start()
        result = gradfit.fit(given, y, **options)
        predictions = result.predict(given)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_allclose(predictions, y, atol=1e-8)
    assert peak < 0.25 * x.nbytes
