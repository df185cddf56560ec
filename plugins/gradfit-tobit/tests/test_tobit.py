"""These need the package installed, since they find it by its entry point."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gradfit_tobit import Tobit
from numpy.testing import assert_allclose
from scipy import optimize, stats

import gradfit
from gradfit.specs import load_spec, run_spec
from gradfit.testing import check_cost
from gradfit_plugins import Lasso


def latent(seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(300, 2))
    return x, 0.5 + x @ [1.0, -0.5] + 1.5 * random.normal(size=300)


X, LATENT = latent()


def by_scipy(y, way):
    """θ and the scale, from the likelihood as a textbook writes it."""

    def loss(guess):
        normal = stats.norm(guess[0] + X @ guess[1:3], guess[3])
        return -np.choose(way + 1, [normal.logcdf(y), normal.logpdf(y), normal.logsf(y)]).mean()

    return optimize.minimize(loss, [0.5, 1, -0.5, 1.5], jac="3-point", tol=1e-9).x


def test_it_conforms():
    check_cost(Tobit(lower=1, upper=9), LATENT.clip(1, 9))
    check_cost(Tobit(censored="cut_short"))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_two_limits_in_any_units(unit):
    y = LATENT.clip(0, 2)
    result = gradfit.fit(X, y * unit, plugins=[Tobit(lower=0, upper=2 * unit)])
    expected = by_scipy(y, 1 * (y == 2) - (y == 0))
    assert_allclose([*result.theta, result.parameters["scale"]], expected * unit, rtol=1e-6)


def test_censoring_from_a_column():
    limit = np.linspace(-1, 3, len(X))
    y, way = np.minimum(LATENT, limit), 1 * (limit < LATENT)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "cut_short": way})
    result = gradfit.fit(frame, "y", plugins=[Tobit(censored="cut_short")])
    assert result.names == ["intercept", "a", "b"]
    assert_allclose([*result.theta, result.parameters["scale"]], by_scipy(y, way), rtol=1e-6)
    assert_allclose(result.predict(frame[["a", "b"]]), result.theta[0] + X @ result.theta[1:])
    with pytest.raises(gradfit.InputError, match="-1, 0 or 1 in 'cut_short'"):
        gradfit.fit(frame.assign(cut_short=2 * way), "y", plugins=[Tobit(censored="cut_short")])


@pytest.mark.parametrize(("noise", "level"), [(1.0, 0.0), (1e-7, 0.0), (1.0, 1e7)])
def test_with_no_row_censored_it_is_least_squares(noise, level):
    y = level + X[:, 0] + noise * LATENT
    result, expected = gradfit.fit(X, y, plugins=[Tobit(lower=-100)]), gradfit.fit(X, y)
    assert result.status == "converged"
    assert_allclose(result.theta, expected.theta, rtol=1e-7, atol=1e-12)
    assert result.parameters["scale"] == pytest.approx(np.std(y - expected.predict(X)), rel=1e-6)


def test_data_with_no_optimum_is_named():
    group = (LATENT < 0) & (X[:, 1] > 0)
    with pytest.raises(gradfit.FitError, match=r"No finite optimum.*'x3'"):
        gradfit.fit(np.column_stack([X, group]), LATENT.clip(0), plugins=[Tobit(lower=0)])
    with pytest.raises(gradfit.FitError, match="scale shrinks to nothing"):
        gradfit.fit(X, X[:, 0].clip(0), plugins=[Tobit(lower=0)])


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(("unit", "limit"), [(1e-6, 0), (1, 0), (1e6, 0), (1, 1e5), (1, -1e5)])
def test_a_level_that_is_wholly_censored_is_left_out_in_any_units(unit, limit, way):
    group = np.arange(len(X)) % 5
    y = limit + way * unit * np.where(group == 2, 0, LATENT.clip(0))
    frame = pd.DataFrame({"a": X[:, 0], "g": group, "y": y})
    plugins = [Tobit(**{"lower" if way > 0 else "upper": np.int64(limit)})]
    result = gradfit.fit(frame, formula="y ~ a | g", plugins=plugins)
    expected = gradfit.fit(frame[group != 2], formula="y ~ a + C(g)", plugins=plugins)
    assert result.rows_dropped == 60
    assert_allclose(result.theta, expected.theta[1], rtol=1e-6)
    with pytest.raises(gradfit.FitError, match=r"No finite optimum.*g=2"):
        gradfit.fit(frame, formula="y ~ a + C(g)", plugins=plugins)


def test_the_reference_spec(tmp_path):
    assert run_spec(load_spec(Path(__file__).parents[1] / "censored.yaml"), tmp_path).passed


def test_a_saved_model_finds_it_by_name(tmp_path):
    result = gradfit.fit(X, LATENT.clip(0), plugins=[Tobit(lower=0)])
    result.save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").parameters == result.parameters


def test_intervals_cover_the_true_slopes():
    covered = []
    for x, y in map(latent, range(150)):
        result = gradfit.fit(x, y.clip(0), plugins=[Tobit(lower=0)])
        errors = np.array(result.summary().standard_errors[1:])
        covered += list(np.abs(result.theta[1:] - [1.0, -0.5]) < 1.96 * errors)
    assert 0.91 < np.mean(covered) < 0.985  # three standard errors about 0.95


def test_an_exposure_is_refused_for_want_of_a_log_link():
    with pytest.raises(gradfit.InputError, match="log link"):
        gradfit.fit(X, LATENT.clip(0), plugins=[Tobit(lower=0)], exposure=np.ones(len(X)))


def test_a_lasso_that_can_fit_every_row_has_no_optimum():
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 45))
    y = (x[:, 0] + random.normal(size=40)).clip(0)
    with pytest.raises(gradfit.FitError, match="scale shrinks to nothing"):
        gradfit.fit(x, y, plugins=[Tobit(lower=0), Lasso(0.03)])
