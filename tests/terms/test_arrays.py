"""Arrays and lists as x and y."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gradfit
from gradfit import DataOptions, InputError
from gradfit.terms import prepare
from gradfit_plugins import Gamma, Poisson, SquaredError

RNG = np.random.default_rng(0)
X = RNG.integers(0, 50, (40, 3)).astype(float)
Y = X @ [1.0, -2.0, 0.5] + RNG.normal(size=40)


def least_squares(x, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), x]), y)[0]


def with_value(values, at, value):
    values = np.array(values, dtype=float)
    values[at] = value
    return values


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(np.int8),
        X.astype(np.uint64),
        X.astype(np.float16),
        X.astype(">f8"),
        X.astype(object),
        np.asfortranarray(X),
        np.ma.masked_array(X),
        X.view(np.matrix),
        {"a": X[:, 0], "b": X[:, 1].tolist(), "c": X[:, 2]},
        np.rec.fromarrays(X.T),
    ],
    ids=lambda x: f"{type(x).__name__}-{getattr(x, 'dtype', '')}",
)
def test_every_form_of_the_same_numbers_gives_the_same_fit(x):
    result = gradfit.fit(x, Y)
    theta = least_squares(X, Y)
    assert_allclose(result.theta, theta, rtol=1e-9)
    assert_allclose(result.predict(x), theta[0] + X @ theta[1:], rtol=1e-9)


@pytest.mark.parametrize("y", [Y[:, None], Y.tolist(), pd.Series(Y), pd.DataFrame({"t": Y})])
def test_forms_of_the_target(y):
    assert_allclose(gradfit.fit(X, y).theta, least_squares(X, Y), rtol=1e-9)


def test_names():
    assert gradfit.fit(X[:, 0], Y).names == ["intercept", "x"]
    assert gradfit.fit(X > 25, Y).names == ["intercept", "x1", "x2", "x3"]
    assert gradfit.fit(X, Y, features=[2, "x1"]).names == ["intercept", "x3", "x1"]
    assert gradfit.fit(X, -1).model.target_name == "x3"


def test_no_columns_fits_the_mean():
    for result in (gradfit.fit(X[:, :0], Y), gradfit.fit(X, Y, features=[])):
        assert_allclose(result.predict(X[:2]), [Y.mean()] * 2)


def test_a_mixed_list_keeps_its_numbers():
    rows = [[a, "odd" if b % 2 else "even"] for a, b in X[:, :2].astype(int).tolist()]
    result = gradfit.fit(rows, Y)
    assert result.names == ["intercept", "x1", "x2=odd"]
    assert_allclose(result.theta, least_squares(np.c_[X[:, 0], X[:, 1] % 2], Y), rtol=1e-9)


@pytest.mark.parametrize("y", [Y, Y > 0, np.where(Y > 0, "up", "down"), pd.Series(Y)])
def test_x_is_neither_copied_nor_read_in_preparing(y):
    x = with_value(X, (3, 1), np.nan)
    assert np.shares_memory(prepare(x, y, DataOptions(), None).source.whole.x, x)


def test_memory_mapped_and_read_only_arrays_are_left_alone(tmp_path):
    x = with_value(X, (3, 1), -9)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_allclose(gradfit.fit(mapped, Y).theta, least_squares(x, Y), rtol=1e-9)
    gradfit.fit(x, Y, missing="impute", missing_values=-9)
    assert_array_equal(x, mapped)


def test_a_masked_value_is_missing():
    x = np.ma.masked_array(X.astype(int), np.arange(120).reshape(40, 3) == 16)
    with pytest.raises(InputError, match="'x2' is missing in row 5"):
        gradfit.fit(x, Y)
    kept = np.arange(40) != 5
    assert_allclose(gradfit.fit(x, Y, missing="drop").theta, least_squares(X[kept], Y[kept]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": with_value(X, (7, 2), np.nan)}, "'x3' is missing in row 7.*missing='drop'"),
        ({"x": with_value(X, (7, 0), -np.inf)}, "'x1' is -inf in row 7"),
        ({"x": with_value(X, (7, 0), np.inf), "missing": "impute"}, "'x1' is inf in row 7"),
        ({"y": with_value(Y, 11, np.nan)}, "'y' is missing in row 11"),
        ({"y": with_value(Y > 0, 11, np.inf)}, "'y' is inf in row 11"),
        ({"y": [None, *Y[1:]]}, "'y' is missing in row 0"),
        ({"y": with_value(X[:, 0], 6, -1), "plugins": [Poisson()]}, "'y' is -1 in row 6"),
        ({"sample_weight": with_value(np.ones(40), 8, -2)}, "'sample_weight' is -2 in row 8"),
        ({"sample_weight": with_value(np.ones(40), 8, np.nan)}, "'sample_weight' is missing"),
        ({"sample_weight": np.zeros(40)}, "no rows"),
        ({"counts": with_value(np.ones(40), 2, 0.5)}, "'counts' is 0.5 in row 2"),
        ({"counts": with_value(np.ones(40), [2, 3], 1e308)}, "in row 2; the limit"),
        ({"sample_weight": np.full(40, 1e308)}, "in row 0; the limit"),
        ({"offset": with_value(Y, 1, np.nan)}, "'offset' is missing in row 1"),
        ({"exposure": np.ones(40)}, "log link"),
        ({"exposure": np.ones(40), "plugins": [SquaredError()]}, "log link"),
        (
            {"y": X[:, 0], "exposure": with_value(np.ones(40), 4, 0), "plugins": [Poisson()]},
            "'exposure' is 0 in row 4",
        ),
        ({"y": Y[:-1]}, "x has 40 rows, but 'y' has 39"),
        ({"sample_weight": np.ones(3)}, "x has 40 rows, but 'sample_weight' has 3"),
        ({"y": X}, "one value a row"),
        ({"y": None}, "no target"),
        ({"x": X[:0], "y": Y[:0]}, "empty"),
        ({"x": [], "y": []}, "empty"),
        ({"x": X[:, :, None]}, r"shape \(40, 3, 1\)"),
        ({"x": "points.csv"}, "read_table"),
        ({"x": None}, "array"),
        ({"x": [[1, 2], [3]], "y": [1, 2]}, "same length"),
        ({"x": [10**400, 1], "y": [1, 2]}, "range of a float"),
        ({"x": X + 1j}, "complex"),
        ({"y": Y + 1j}, "complex"),
        ({"x": scipy.sparse.csr_array(X + 1j)}, "real numbers"),
        ({"sample_weights": Y}, "Did you mean 'sample_weight'"),
        ({"missing": "skip"}, "refuse, drop or impute"),
        ({"sample_weight": Y, "counts": Y}, "not both"),
        ({"offset": Y, "exposure": Y}, "not both"),
    ],
)
def test_refusals_name_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(**{"x": X, "y": Y, **arguments})


def test_nothing_in_a_row_of_zero_weight_is_at_fault():
    x, y = with_value(X, 0, np.nan), with_value(np.abs(Y), 1, -1)
    weight = with_value(np.ones(40), [0, 1], 0)
    result = gradfit.fit(x, y, sample_weight=weight, plugins=[Gamma()])
    assert_allclose(result.theta, gradfit.fit(x[2:], y[2:], plugins=[Gamma()]).theta, rtol=1e-8)
    assert (result.rows_used, result.rows_dropped) == (40, 0)
