"""scipy's sparse matrices as x."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit.sklearn import GradfitClassifier, GradfitRegressor
from gradfit_plugins import Lasso, Polynomial, Ridge, Standardize

RNG = np.random.default_rng(8)
X = RNG.integers(0, 9, (80, 5)) * (RNG.random((80, 5)) < 0.3)
Y = X @ np.arange(5.0) + RNG.normal(size=80)
ONES = np.c_[np.ones(80), X]


@pytest.mark.parametrize(
    "kind", [sp.csr_array, sp.csc_matrix, sp.coo_array, sp.lil_matrix, sp.dok_array]
)
def test_every_format_fits_predicts_and_scores(kind):
    result, theta = gradfit.fit(kind(X), Y), np.linalg.lstsq(ONES, Y)[0]
    assert_allclose(result.theta, theta, rtol=1e-7)
    assert_allclose(result.predict(kind(X)), ONES @ theta, rtol=1e-7)
    assert_allclose(result.predict(kind(X), offset=Y), ONES @ theta + Y, rtol=1e-7)
    assert result.score(kind(X), Y) == pytest.approx(result.score(X, Y))


def test_paths_folds_labels_and_estimators_equal_the_dense_ones():
    x, labels = sp.csr_matrix(X), np.where(Y + RNG.normal(0, 9, 80) > 12, "up", "down")
    for each in (
        lambda x: gradfit.fit(x, labels).theta,
        lambda x: gradfit.fit(x, Y, plugins=[Polynomial(columns="x2")]).theta,
        lambda x: gradfit.fit_path(x, Y, penalties=[Lasso(1), Lasso(0.1)])[1].theta,
        lambda x: gradfit.cross_validate(x, Y, ridge=[0.1, 1]).scores["rmse"],
        lambda x: GradfitRegressor().fit(x, Y).predict(x),
        lambda x: GradfitClassifier().fit(x, labels).predict_proba(x),
    ):
        assert_allclose(each(x), each(X), rtol=1e-6)


def test_refusals():
    bad = sp.lil_array(X.astype(float))
    bad[7, 2] = np.nan
    result = gradfit.fit(X, Y)
    for use in (lambda: gradfit.fit(bad, Y), lambda: result.predict(bad)):
        with pytest.raises(InputError, match="'x3' is missing in row 7"):
            use()
    with pytest.raises(InputError, match="4 columns, but the model needs 5"):
        result.predict(sp.csr_array(X[:, :4]))
    with pytest.raises(InputError, match=r"Standardize would turn 5 columns.*columns="):
        gradfit.fit(sp.csr_array(X), Y, plugins=[Standardize()])
    with pytest.raises(InputError, match="as they stand"):
        gradfit.fit(sp.csr_array(X), Y, missing="impute")


def test_a_wide_matrix_is_fitted_saved_and_scored_without_being_filled(tmp_path):
    # As an array it would take 48 GB.
    rows, width = 60_000, 100_000
    x = sp.csr_array((np.ones(rows), np.arange(rows), np.arange(rows + 1)), (rows, width))
    y = np.arange(rows) % 7.0
    result = gradfit.fit(x, y, plugins=[Ridge(1e-9)])
    result.save(tmp_path / "model.json")
    assert_allclose(gradfit.load(tmp_path / "model.json").predict(x), y, atol=1e-3)
    assert result.score(x, y)["r_squared"] == pytest.approx(1)


def test_names_are_made_only_when_they_are_asked_for(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(gradfit.naming, "made_up_names")
        result = gradfit.fit(sp.csr_array(X), Y, plugins=[Ridge(0.1)])
        result.predict(sp.csr_array(X))
        assert result.problem.design.features[-1].name == "x5"
    assert result.names == ["intercept", "x1", "x2", "x3", "x4", "x5"]


@pytest.mark.parametrize(
    "plugins", [[], [Ridge(0.1)], [Lasso(1e-3)]], ids=["plain", "ridge", "lasso"]
)
def test_a_date_beside_indicators_keeps_its_digits(plugins, tmp_path):
    random = np.random.default_rng(0)
    level, day = random.integers(200, size=3000), random.integers(1, 31, 3000)
    y = random.normal(size=200)[level] + day / 20 + random.normal(size=3000)
    indicators = np.eye(200)[level][:, 1:]
    x = sp.csr_array(np.column_stack([indicators, 20240300 + day]))
    result = gradfit.fit(x, y, plugins=plugins)
    expected = gradfit.fit(np.column_stack([indicators, day]), y, plugins=plugins)
    assert_allclose(result.theta[1:], expected.theta[1:], atol=1e-9)
    result.save(tmp_path / "model.json")
    predicted = gradfit.load(tmp_path / "model.json").predict(x)
    assert_allclose(predicted, expected.predict(np.column_stack([indicators, day])), atol=1e-9)
    if not plugins:
        assert_allclose(result.theta[1:], np.linalg.lstsq(np.c_[y**0, indicators, day], y)[0][1:])
        errors = result.summary().standard_errors[1:]
        assert_allclose(errors, expected.summary().standard_errors[1:], rtol=1e-9)
