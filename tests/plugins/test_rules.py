import contextlib

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import gradfit
import gradfit_plugins as gp
from gradfit.tables import read_table
from oracles import glm, own_cost, run, sample, with_ones


def plain(gradient, step, memory):
    return 0.1 * gradient


def decayed(gradient, step, memory):
    return 0.1 / (1 + 0.5 * step) * gradient


def heavy_ball(gradient, step, memory):
    memory["v"] = 0.9 * memory.get("v", 0) + gradient
    return 0.1 * memory["v"]


def nesterov(gradient, step, memory):
    return 0.1 * gradient + 0.9 * heavy_ball(gradient, step, memory)


def adam(gradient, step, memory):
    memory["m"] = 0.9 * memory.get("m", 0) + 0.1 * gradient
    memory["v"] = 0.999 * memory.get("v", 0) + 0.001 * gradient**2
    size = np.sqrt(memory["v"] / (1 - 0.999 ** (step + 1)))
    return 0.1 * memory["m"] / (1 - 0.9 ** (step + 1)) / (size + 1e-8)


def rms_prop(gradient, step, memory):
    memory["v"] = 0.99 * memory.get("v", 0) + 0.01 * gradient**2
    return 0.01 * gradient / (np.sqrt(memory["v"]) + 1e-8)


def ada_grad(gradient, step, memory):
    memory["s"] = memory.get("s", 0) + gradient**2
    return 0.01 * gradient / (np.sqrt(memory["s"]) + 1e-10)


@pytest.mark.parametrize(("kind", "mean"), [("number", lambda z: z), ("binary", expit)])
@pytest.mark.parametrize(
    ("rule", "by_hand"),
    [
        (gp.GradientDescent(0.1), plain),
        (gp.GradientDescent(0.1, decay=0.5), decayed),
        (gp.MiniBatch(0.1, batch_size=200), plain),
        (gp.Momentum(0.1), heavy_ball),
        (gp.Nesterov(0.1), nesterov),
        (gp.Adam(0.1), adam),
        (gp.RMSProp(), rms_prop),
        (gp.AdaGrad(), ada_grad),
    ],
)
def test_iterates_are_the_textbooks(kind, mean, rule, by_hand):
    x, y = sample(kind)
    x = np.c_[x + 1, x[:, 0] + 1]  # off centre and collinear, which the textbook does not mend
    a, path, memory = with_ones(x), [np.zeros(5)], {}
    for step in range(40):
        path.append(path[-1] - by_hand(a.T @ (mean(a @ path[-1]) - y) / len(y), step, memory))
    np.testing.assert_allclose(run(x, y, rule, gp.IterationCap(40)).history.theta, path, atol=1e-11)


@pytest.mark.parametrize(
    "rule",
    [
        gp.GradientDescent(1),
        gp.Momentum(1),
        gp.Nesterov(1),
        gp.Adam(0.1),
        gp.Backtracking(),
        gp.LBFGS(),
        gp.Newton(),
    ],
)
def test_every_rule_converges_by_default_to_the_optimum(rule):
    x, y = sample("binary")
    result = gradfit.fit(x, y, plugins=[rule])
    assert result.status == "converged"
    np.testing.assert_allclose(result.theta, glm(x, y, sm.families.Binomial()), rtol=1e-8)
    x, y = sample("classes")
    expected = sm.MNLogit(y, with_ones(x)).fit(disp=False, tol=1e-12).params
    np.testing.assert_allclose(run(x, y, rule, gp.Multinomial()).theta[:, 1:], expected, rtol=1e-8)


@pytest.mark.parametrize("rule", [gp.LBFGS(), gp.Newton()])
def test_second_order_rules_do_not_mind_units(rule):
    x, y = sample("binary")
    result = gradfit.fit((x + 1e5) * [1e-6, 1, 1e6], y, plugins=[rule])
    expected = glm(x, y, sm.families.Binomial())[1:]
    np.testing.assert_allclose(result.theta[1:] * [1e-6, 1, 1e6], expected, rtol=1e-8)
    assert result.iterations < 40


def test_textbook_descent_reaches_hubers_own_threshold():
    x, y = sample()
    result = gradfit.fit(x, y, plugins=[gp.Huber(), gp.GradientDescent(0.5)])
    expected = sm.RLM(y, with_ones(x)).fit(conv="coefs", tol=1e-13).params
    np.testing.assert_allclose(result.theta, expected, rtol=1e-8)


def test_the_cost_of_a_near_perfect_fit_does_not_cancel_to_noise():
    x = np.linspace(0, 1, 50)
    y = 1e4 + 3 * x + 1e-6 * np.sin(40 * x)
    result = gradfit.fit(x, y, plugins=[gp.GradientDescent(1.0)])
    assert result.cost == pytest.approx(np.mean((result.predict(x) - y) ** 2) / 2, rel=1e-4, abs=0)
    assert result.history.largest_rise == 0


def test_mini_batches_are_seeded_and_approach_the_optimum():
    x, y = sample()
    weight = np.arange(len(y)) % 3

    def theta(seed):
        rule = gp.MiniBatch(0.1, batch_size=16, seed=seed, decay=0.1)
        return run(x, y, rule, gp.Ridge(0.3), gp.IterationCap(300), sample_weight=weight).theta

    np.testing.assert_array_equal(theta(1), theta(1))
    assert (theta(1) != theta(2)).all()
    optimum = run(x, y, gp.Ridge(0.3), sample_weight=weight).theta
    np.testing.assert_allclose(theta(1), optimum, atol=3e-3)


class Plain:
    def __init__(self, learning_rate):
        self.learning_rate = learning_rate

    @gradfit.hookimpl
    def take_step(self, state):
        return state.theta - self.learning_rate * state.gradient


@pytest.mark.parametrize("rule", [gp.GradientDescent(0.1), Plain(0.1)])
@pytest.mark.parametrize(
    ("schedules", "factors"),
    [
        ([gp.StepDecay(2, 0.5)], [1, 1, 0.5, 0.5, 0.25]),
        ([gp.ExponentialDecay(0.5)], [1, 0.5, 0.25, 0.125, 0.0625]),
        ([gp.CosineDecay(3)], [1, 0.75, 0.25, 0, 0]),
        ([gp.CosineDecay(2, final=0.2)], [1, 0.6, 0.2, 0.2, 0.2]),
        ([gp.WarmUp(4), gp.StepDecay(4)], [0.25, 0.5, 0.75, 1, 0.1]),
    ],
)
def test_a_schedule_sets_the_rate_of_any_rule(rule, schedules, factors):
    *states, last = gradfit.steps(*sample(), plugins=[rule, *schedules, gp.Steps(5)])
    moves = -np.diff([state.theta for state in [*states, last]], axis=0)
    expected = [0.1 * f * state.gradient for f, state in zip(factors, states, strict=True)]
    np.testing.assert_allclose(moves, expected, atol=1e-15)
    assert rule.learning_rate == 0.1


def test_a_rate_that_falls_below_the_stable_limit_is_not_divergence():
    assert (
        run(*sample(), gp.GradientDescent(2.5), gp.StepDecay(8, 0.5)).cost
        < 1.1 * run(*sample()).cost
    )


@pytest.mark.parametrize(("rule", "by_hand"), [(gp.Adam(0.1), adam), (Plain(0.1), plain)])
def test_batches_feed_any_rule_and_each_update_is_in_the_history(rule, by_hand):
    x, y = sample(rows=50)
    weight = 1 + np.arange(50) % 3
    a, path, memory = with_ones(x), [np.zeros(4)], {}
    for epoch in range(3):
        for rows in np.split(np.random.default_rng([7, epoch]).permutation(50), [16, 32, 48]):
            errors = (a[rows] @ path[-1] - y[rows]) * weight[rows] / weight.mean()
            path.append(path[-1] - by_hand(errors @ a[rows] / len(rows), len(path) - 1, memory))
    history = run(x, y, rule, gp.Batches(16, seed=7), gp.Steps(12), sample_weight=weight).history
    np.testing.assert_allclose(history.theta, path, atol=1e-12)
    costs = np.average((path @ a.T - y) ** 2 / 2, axis=1, weights=weight)
    np.testing.assert_allclose(history.cost, costs)


def test_a_batch_with_no_gradient_is_not_convergence():
    y = np.r_[np.zeros(99), 1]
    assert (
        run(np.arange(100) / 100, y, Plain(0.1), gp.Batches(1), gp.IterationCap(150)).iterations
        == 150
    )


class Counting(gp.SquaredError):
    rows = []  # noqa: RUF012

    @gradfit.hookimpl
    def pointwise_cost(self, z, y):
        self.rows.append(len(y))
        return super().pointwise_cost(z, y)


def test_a_users_rule_steps_on_a_quadratic_cost_without_reading_the_rows():
    def rows_read(steps):
        Counting.rows.clear()
        run(*sample(), Counting(), Plain(0.01), gp.Steps(steps))
        return sum(Counting.rows)

    rows_read(1)
    assert rows_read(300) < rows_read(3) + 10 * 200


def test_an_update_on_large_data_does_not_cost_a_pass_and_the_last_cost_is_exact():
    x, y = sample("binary", rows=60_000)
    seen = []
    cost = own_cost(lambda z, y: seen.append(len(y)) or (np.logaddexp(0, z) - y * z, expit(z) - y))
    read = []
    for _ in gradfit.steps(x, y, plugins=[cost, Plain(0.1), gp.Batches(32), gp.Steps(9)]):
        read.append(sum(seen))
    assert np.diff(read).max() < len(y) / 5
    result = run(x, y, Plain(0.1), gp.Batches(32), gp.Steps(9))
    z = with_ones(x) @ result.theta
    assert result.cost == pytest.approx(np.mean(np.logaddexp(0, z) - y * z), rel=1e-12)
    assert "5,000 of the rows" in result.notes[-1]


@pytest.mark.parametrize("store", ["file", "dask"])
def test_batches_are_the_same_wherever_the_rows_are(store, tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit_plugins.rules.batches.LOAD_ROWS", 70)
    monkeypatch.setattr("gradfit_plugins.rules.batches.LOAD_CELLS", 0)
    x, y = sample("binary")
    data = pd.DataFrame({"a": x[:, 0].round(3), "b": np.where(x[:, 1] > 0, "u", "v"), "y": y})
    data["w"] = np.arange(200) % 4
    plugins = gp.Adam(0.1), gp.Batches(16), gp.Steps(15)
    expected = run(data, "y", *plugins, sample_weight="w").history.theta
    if store == "dask":
        table = contextlib.nullcontext(pytest.importorskip("dask.dataframe").from_pandas(data, 2))
    else:
        data.to_csv(tmp_path / "rows.csv", index=False)
        monkeypatch.setattr("gradfit.tables.storage.MEMORY_BYTES", 100)
        table = read_table(tmp_path / "rows.csv")
    with table as rows:
        result = run(rows, "y", *plugins, sample_weight="w")
    assert result.problem.rows.source.whole is None
    np.testing.assert_allclose(result.history.theta, expected, atol=1e-12)
