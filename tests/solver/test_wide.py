"""Models too wide for a square Hessian, against the same models with explicit dummies."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.linalg import orth
from scipy.optimize import linprog
from scipy.special import expit, softmax

import gradfit
import gradfit_plugins as gp
from gradfit.numerics import elimination, is_wide, pairs
from gradfit.numerics import levels as level_solver
from oracles import own_cost, run, with_ones


def table(rows=4000, levels=(150, 7), numbers=2, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{j}": rng.normal(size=rows) for j in range(numbers)}, range(rows))
    z = 0.3 * frame.to_numpy().sum(axis=1)
    for j, count in enumerate(levels):
        codes = rng.permutation(rows) % count
        frame[f"c{j}"] = pd.Categorical.from_codes(codes, [f"l{k:05}" for k in range(count)])
        z = z + 0.2 * rng.normal(size=count)[codes]
    return frame, z, rng


def dummies(frame):
    return with_ones(pd.get_dummies(frame, drop_first=True).to_numpy(float))


FIVE_LINES = own_cost(lambda z, y: (np.logaddexp(0, z) - y * z, expit(z) - y))
FAMILIES = {
    "squares": (gp.SquaredError(), sm.families.Gaussian(), lambda z, r: r.normal(z) * 1e3 + 1e5),
    "counts": (gp.Poisson(), sm.families.Poisson(), lambda z, r: r.poisson(np.exp(z))),
    "own": (FIVE_LINES, sm.families.Binomial(), lambda z, r: r.binomial(1, expit(z))),
    "amounts": (
        gp.Gamma(),
        sm.families.Gamma(sm.families.links.Log()),
        lambda z, r: r.gamma(3, np.exp(z + 9)),
    ),
}


@pytest.mark.parametrize("iterate", [False, True], ids=["cholesky", "conjugate gradients"])
@pytest.mark.parametrize(("cost", "family", "draw"), FAMILIES.values(), ids=FAMILIES)
def test_many_levels_agree_with_statsmodels(cost, family, draw, iterate, monkeypatch):
    if iterate:
        monkeypatch.setattr(level_solver, "MAX_DENSE", 3)
        monkeypatch.setattr(elimination, "MAX_TABLE", 3)
    frame, z, rng = table()
    frame["x1"] = 2000 + frame.x1 * 1e-2
    y, weight, offset = draw(z, rng), rng.uniform(0.5, 2, len(z)), rng.normal(size=len(z)) / 9
    result = gradfit.fit(frame, y, plugins=[cost], sample_weight=weight, offset=offset)
    assert is_wide(result.problem)
    x = dummies(frame.assign(x1=frame.x1 - 2000))
    expected = sm.GLM(y, x, family, offset, var_weights=weight).fit(tol=1e-13).params
    np.testing.assert_allclose(result.theta[1:], expected[1:], rtol=1e-6, atol=1e-7)
    assert result.theta[0] == pytest.approx(expected[0] - 2000 * expected[2])


def test_levels_that_are_barely_connected(monkeypatch):
    """Each worker stays in one firm, but for a chain of single moves that links the firms."""
    monkeypatch.setattr(level_solver, "MAX_DENSE", 3)
    worker = np.arange(3000) // 5
    firm = np.minimum(worker // 4 + (np.arange(3000) % 20 == 19), 149)
    frame = pd.DataFrame({"worker": pd.Categorical(worker), "firm": pd.Categorical(firm)})
    y = np.random.default_rng(0).normal(size=3000) + firm / 10
    expected = np.linalg.lstsq(dummies(frame), y)[0]
    np.testing.assert_allclose(gradfit.fit(frame, y).theta, expected, atol=1e-7)


def test_powers_of_a_year_keep_their_digits_beside_many_levels():
    frame, z, rng = table(numbers=0)
    year = rng.integers(1990, 2020, len(z)) * 1.0
    y = z + (year - 2005) ** 3 / 100 + rng.normal(size=len(z))
    result = gradfit.fit(frame.assign(a=year, b=year**2, c=year**3), y)
    x = np.c_[dummies(frame), np.vander(year - 2005, 4)[:, :3]]
    assert result.theta[-1] == pytest.approx(np.linalg.lstsq(x, y)[0][-3], rel=1e-7)


@pytest.mark.parametrize("levels", [20, 200])
def test_what_a_category_explains_is_what_is_redundant(levels):
    frame, z, rng = table(levels=[levels])
    codes = frame.c0.cat.codes.to_numpy()
    frame.insert(0, "born", rng.normal(1980, 9, levels)[codes])
    frame.insert(0, "half", pd.Categorical(codes % 2))
    frame = frame.assign(same=frame.x0 * 2, flat=0.1)
    y = rng.poisson(np.exp(z))
    result = gradfit.fit(frame, y, plugins=[gp.Poisson()])
    assert "coefficient of 0: half=1, born, same, flat." in " ".join(result.notes)
    kept = frame[["x0", "x1", "c0"]]
    expected = sm.GLM(y, dummies(kept), sm.families.Poisson()).fit(tol=1e-13).params
    np.testing.assert_allclose(result.theta[result.theta != 0], expected, atol=1e-8)


def workers_and_firms(workers=240, firms=60, movers=0.03):
    rng = np.random.default_rng(1)
    w = np.repeat(np.arange(workers), 5)
    moved = rng.random(len(w)) < movers
    f = np.where(moved, rng.integers(firms, size=len(w)), rng.integers(firms, size=workers)[w])
    frame = pd.DataFrame({"x": rng.normal(size=len(w)), "w": w, "f": f, "ff": (f + 7) // 9 % 5})
    return frame.assign(y=rng.poisson(np.exp(0.3 * frame.x - 1))), rng


def independent_dummies(frame, names):
    x = pd.get_dummies(frame[names].astype(str)).to_numpy(float)
    return np.column_stack([frame.x, orth(x)])


@pytest.mark.parametrize("names", [["w", "f"], ["w", "f", "ff"], ["ff", "f", "w"]], ids=str)
def test_nested_and_disconnected_levels_cost_no_degrees_of_freedom(names, monkeypatch):
    monkeypatch.setattr(level_solver, "MAX_DENSE", 3)
    frame, _ = workers_and_firms()
    result = gradfit.fit(frame[["x", "y", *names]], "y", absorb=names)
    expected = sm.OLS(frame.y.to_numpy(), independent_dummies(frame, names)).fit()
    np.testing.assert_allclose(result.theta, expected.params[:1], rtol=1e-9)
    np.testing.assert_allclose(result.summary().standard_errors, expected.bse[:1], rtol=1e-8)


@pytest.mark.parametrize("iterate", [False, True], ids=["cholesky", "conjugate gradients"])
def test_counts_that_two_categories_separate_together_are_unbounded(iterate, monkeypatch):
    if iterate:
        monkeypatch.setattr(level_solver, "MAX_DENSE", 3)
    frame, rng = workers_and_firms(movers=0)
    frame["y"] += frame.index % 5 == 0
    # The only rows that link firms are zeros, and all lead to a firm with a higher number.
    links = frame[frame.f < 50].sample(20, random_state=rng)
    frame = pd.concat([frame, links.assign(f=frame.f.max(), y=0)])
    with pytest.raises(gradfit.FitError, match="is 0 in all 20 rows"):
        gradfit.fit(
            frame[["x", "w", "f", "y"]], "y", categorical=["w", "f"], plugins=[gp.Poisson()]
        )


def test_collinear_levels_are_named_where_the_solver_iterates(monkeypatch):
    monkeypatch.setattr(level_solver, "MAX_DENSE", 3)
    frame, z, _ = table(levels=[200, 9])
    # No one category explains this one's level, but the two together do.
    first, second = frame.c0.cat.codes < 50, frame.c1.cat.codes == 4
    frame, z = frame.assign(c2=pd.Categorical(1 * (first | second))), z[~(first & second)]
    frame = frame[~(first & second)]
    result = gradfit.fit(frame, z)
    [note] = [note for note in result.notes if "not unique" in note]
    assert "c2=1" in note
    assert "c0=" not in note
    np.testing.assert_allclose(result.predict(frame), z, atol=1e-8)


@pytest.mark.parametrize("cost", [gp.Poisson(), gp.Logistic()])
def test_every_separated_level_is_counted_and_the_remedy_works(cost):
    frame, z, rng = table(rows=12_000, levels=[200])
    codes = frame.c0.cat.codes.to_numpy()
    keep = (codes >= 20) | (rng.random(len(z)) < 0.3)
    y = np.where(codes < 12, 0, rng.binomial(1, expit(z)))
    result = run(frame[keep], y[keep], cost)
    assert result.status == "unbounded"
    assert "12 levels: the baseline of 'c0', 'c0=l00001'" in result.message
    assert run(frame[keep], y[keep], cost, gp.Ridge(0.01)).status == "converged"


def test_separation_by_a_number_is_named_beside_many_levels():
    frame, z, rng = table(rows=8000)
    y = rng.binomial(1, expit(z))
    result = run(frame.assign(leak=y * (np.arange(len(y)) < 50)), y, gp.Logistic())
    assert result.status == "unbounded"
    assert "separated by 'leak' in" in result.message


def test_a_median_with_many_levels_is_as_low_as_a_linear_programmes():
    frame, z, rng = table(rows=900, levels=[140])
    y, x = rng.normal(z), dummies(frame)
    dual = linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(-0.5, 0.5))
    assert run(frame, y, gp.Quantile()).cost == pytest.approx(-dual.fun / len(y), rel=1e-8)


WIDE = np.random.default_rng(1).normal(size=(60, 6000)) * np.geomspace(0.01, 100, 6000) + 5
SCALED = (WIDE - WIDE.mean(axis=0)) / WIDE.std(axis=0)
TARGET = SCALED[:, :4].sum(axis=1)


def test_ridge_with_more_columns_than_rows_has_its_closed_form():
    dual = np.linalg.solve(SCALED @ SCALED.T + 60 * 0.3 * np.eye(60), TARGET - TARGET.mean())
    theta = gradfit.fit(WIDE, TARGET, plugins=[gp.Ridge(0.3)]).theta[1:]
    np.testing.assert_allclose(theta * WIDE.std(axis=0), SCALED.T @ dual, atol=1e-10)


@pytest.mark.parametrize("strength", [0.2, 0.003])
@pytest.mark.parametrize("binary", [False, True])
def test_a_wide_lasso_meets_its_optimality_conditions(strength, binary):
    y = (TARGET > 0) * 1.0 if binary else TARGET
    theta = gradfit.fit(WIDE, y, plugins=[gp.Lasso(strength)]).theta
    z = with_ones(WIDE) @ theta
    pull = SCALED.T @ (y - (expit(z) if binary else z)) / 60
    used = theta[1:] != 0
    assert 0 < used.sum() < 60
    np.testing.assert_allclose(pull[used], strength * np.sign(theta[1:][used]), atol=1e-9)
    assert np.abs(pull).max() <= strength + 1e-9


def test_more_columns_than_rows_without_a_penalty_is_named():
    result = gradfit.fit(WIDE, TARGET)
    assert "not unique" in result.notes[-1]
    assert run(WIDE, TARGET > 0).status == "unbounded"


@pytest.mark.parametrize("ridge", [0, 0.01])
def test_many_classes_reach_a_zero_gradient_without_a_matrix_for_each_row(ridge):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    y = (x @ rng.normal(size=(3, 60)) / 3 + rng.gumbel(size=(3000, 60))).argmax(axis=1)
    tracemalloc.start()
    theta = gradfit.fit(x, y, plugins=[gp.Multinomial(), gp.Ridge(ridge)]).theta
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gradient = with_ones(x).T @ (softmax(with_ones(x) @ theta, axis=1) - np.eye(60)[y]) / 3000
    gradient[1:] += ridge * theta[1:] * x.var(axis=0)[:, None]
    np.testing.assert_allclose(gradient, 0, atol=1e-10)
    assert peak < 3000 * 60 * 60 * 8 / 3


def test_categories_are_never_expanded():
    frame, z, _ = table(rows=30_000, levels=[10_000, 5])
    tracemalloc.start()
    np.testing.assert_allclose(gradfit.fit(frame, z).predict(frame), z, atol=1e-8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # 512 expanded rows would take that


@pytest.mark.parametrize("rule", [gp.LBFGS(), gp.Newton(), gp.Adam(0.05, decay=0.01)])
def test_named_rules_fit_wide_models(rule):
    frame, z, rng = table(rows=1500)
    y, ridge = rng.normal(z), gp.Ridge(0.05)
    expected = gradfit.fit(frame, y, plugins=[ridge]).theta
    np.testing.assert_allclose(
        run(frame, y, rule, ridge, gp.IterationCap(3000)).theta, expected, atol=1e-5
    )


@pytest.mark.parametrize("nested", [False, True])
def test_two_large_categories_in_many_blocks(nested, monkeypatch):
    monkeypatch.setattr(elimination, "MAX_TABLE", 3)
    monkeypatch.setattr(pairs, "MAX_LISTED", 1000)
    monkeypatch.setattr(gradfit.core.rows, "BLOCK_CELLS", 1000)
    frame, z, rng = table(rows=9000, levels=[400, 200])
    if nested:
        frame["c1"] = pd.Categorical(frame.c0.cat.codes // 2)
    y, x = rng.normal(z), dummies(frame)
    result = gradfit.fit(frame, y)
    np.testing.assert_allclose(result.predict(frame), x @ np.linalg.lstsq(x, y)[0], atol=1e-9)
    assert np.count_nonzero(result.theta) == np.linalg.matrix_rank(x)


@pytest.mark.parametrize("levels", [(3, 4), (16, 14)])
def test_an_empty_cell_costs_the_interaction_a_coefficient_and_not_a_main_effect(levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: rng.integers(n, size=6000) for name, n in zip("ab", levels, strict=True)}
    )
    frame = frame[(frame.a > 0) | (frame.b != 1)].assign(y=lambda f: rng.normal(f.a + f.b))
    result = gradfit.fit(frame, formula="y ~ C(a) * C(b)")
    (dropped,) = (name for name, value in zip(result.names, result.theta, strict=True) if not value)
    assert "*" in dropped
    assert result.predict(frame) == pytest.approx(frame.groupby(["a", "b"]).y.transform("mean"))


@pytest.mark.parametrize("levels", [(220, 170), (220, 170, 9)], ids=str)
@pytest.mark.parametrize("name", ["squares", "counts"])
def test_well_connected_levels_need_no_factor_and_agree_with_dummies(name, levels, monkeypatch):
    monkeypatch.setattr(elimination, "MAX_TABLE", 3)
    monkeypatch.setattr(gradfit.core.rows, "BLOCK_CELLS", 1000)
    monkeypatch.delattr(level_solver.LevelSolver, "form")
    (cost, family, draw), (frame, z, rng) = FAMILIES[name], table(9000, levels)
    y, weight = draw(z + 1, rng), rng.uniform(0.5, 2, len(z))
    options = {"absorb": list(frame)[2:], "cluster": np.arange(9000) % 97, "sample_weight": weight}
    result = gradfit.fit(frame, y, plugins=[cost], **options)
    x, (theta, errors) = dummies(frame), (result.theta, result.summary().standard_errors)
    mean = result.predict(frame)
    scores = x * (weight * (y - mean))[:, None]
    bread = np.linalg.inv((x.T * (weight * family.variance(mean))) @ x)
    totals = pd.DataFrame(scores).groupby(options["cluster"]).sum().to_numpy() @ bread[:, 1:3]
    scale = 97 / 96 * 8999 / (9000 - x.shape[1])
    np.testing.assert_allclose(bread @ scores.sum(axis=0), 0, atol=1e-9 * np.abs(theta).max())
    np.testing.assert_allclose(errors, np.sqrt(scale * (totals**2).sum(axis=0)), rtol=1e-9)


def test_a_log_link_starts_with_each_levels_total_right():
    frame, z, rng = table(levels=[200, 7])
    y, own = (
        rng.poisson(np.exp(3 * z + 2)),
        own_cost(lambda z, y: (np.exp(z) - y * z, np.exp(z) - y)),
    )
    start = next(iter(gradfit.steps(frame, y, plugins=[own])))
    residuals = pd.Series(y - np.exp(dummies(frame) @ start.theta))
    np.testing.assert_allclose(residuals.groupby(frame.c0, observed=True).sum(), 0, atol=1e-8)


def test_a_quantile_converges_though_no_sample_holds_a_row_at_a_kink():
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 201)
    codes = rng.choice(200, 60_000, p=shares / shares.sum())
    y = rng.normal(size=200)[codes] + rng.normal(size=len(codes))
    result = gradfit.fit({"g": codes}, y, categorical="g", plugins=[gp.Quantile(0.9)])
    best = pd.Series(y).groupby(codes).transform(np.quantile, 0.9, method="inverted_cdf")
    assert result.status == "converged"
    assert result.cost == pytest.approx(np.mean((best - y) * ((best > y) - 0.9)), rel=1e-10)


def test_a_lasso_on_many_classes_converges_beside_empty_sparse_columns():
    rng = np.random.default_rng(0)
    words = np.repeat(np.arange(2000), 30), (6000 * rng.random(60_000) ** 8).astype(int)
    x, y = sparse.csr_array((np.ones(60_000), words), (2000, 6000)), rng.integers(3, size=2000)
    result = gradfit.fit(x, y, plugins=[gp.Multinomial(), gp.Lasso(0.004)])
    slope = softmax(result.theta[0] + x @ result.theta[1:], axis=1) - np.eye(3)[y]
    spread = np.sqrt((x * x).mean(axis=0) - x.mean(axis=0) ** 2)
    assert result.status == "converged"
    assert (spread == 0).any()
    assert (np.abs(x.T @ slope / 2000) <= 0.004 * spread[:, None] + 1e-11).all()


def test_a_note_on_many_empty_columns_does_not_name_them_all_first():
    x = sparse.eye_array(50, 200_000, format="csr")
    result = gradfit.fit(x, np.arange(50), plugins=[gp.Ridge(0.1)])
    assert any("x100 and 199,900 more" in note for note in result.notes)
    assert "_all" not in vars(result.problem.design.features)
