import itertools
import re

import attrs
import numpy as np
import pytest
import statsmodels.api as sm

import gradfit
import gradfit_plugins as gp
from oracles import run, sample, with_ones

X, Y = sample()


def test_the_threshold_stops_at_the_first_gradient_within_it_on_both_sides():
    result = run(X, Y + 5, gp.GradientDescent(0.1), gp.GradientThreshold(1e-4))
    a = with_ones(X)
    largest = np.abs((result.history.theta @ a.T - Y - 5) @ a / len(Y)).max(axis=1)
    assert largest[-1] <= 1e-4 < largest[:-1].min()


def test_a_plateau_is_relative_to_the_cost():
    plugins = gp.GradientDescent(0.1), gp.CostPlateau(1e-8, patience=5)
    result = run(X, Y, *plugins)
    cost = result.history.cost
    assert cost[-6] - cost[-1] <= 1e-8 * cost[-1] < cost[-7] - cost[-2]
    assert run(X, Y * 1e-9, *plugins).iterations == result.iterations


def test_the_time_limit_stops_without_a_warning(monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)
    result = gradfit.fit(X, Y, plugins=[gp.GradientDescent(1e-3), gp.TimeLimit(20)])
    assert (result.status, result.iterations) == ("stopped", 19)


@pytest.mark.parametrize("cap", [60, 10_000])
def test_early_stopping_trains_on_the_other_rows_and_keeps_the_best_theta(cap):
    x, y = sample(rows=60, columns=30)
    stop, rule = gp.EarlyStopping(fraction=0.3, patience=100), gp.GradientDescent(0.1)
    held = stop.hold_out(np.arange(60))
    assert 16 <= held.sum() <= 20
    result = gradfit.fit(x, y, plugins=[gp.Standardize(), rule, stop, gp.IterationCap(cap)])
    alone = run(x[~held], y[~held], gp.Standardize(), rule, gp.IterationCap(result.iterations))
    scaled = with_ones((x[held] - x[~held].mean(axis=0)) / x[~held].std(axis=0))
    best = ((alone.history.theta @ scaled.T - y[held]) ** 2).sum(axis=1).argmin()
    assert result.iterations == min(cap, best + 100) > best
    np.testing.assert_allclose(result.theta, alone.history.theta[best], atol=1e-12)


@pytest.mark.parametrize("n", [0, 1, 60])
@pytest.mark.parametrize(
    ("y", "rule", "says"),
    [
        (Y, gp.GradientDescent(0.01), "short of the optimum"),
        (Y, gp.GradientDescent(1), "optimum"),  # it gets there
        (Y, gp.GradientDescent(9), "short of the optimum"),  # it blows up
        (Y, gp.AutomaticSolver(), "optimum"),
        (X[:, 0] > 0, gp.GradientDescent(1), "separated"),
        (X[:, 0] > 0, gp.AutomaticSolver(), "separated"),
    ],
)
def test_steps_takes_exactly_so_many_and_says_where_the_optimum_is(n, y, rule, says):
    result = gradfit.fit(X, y, plugins=[rule, gp.Steps(n)])
    assert (result.status, result.iterations) == ("stopped", n)
    assert says in result.message


def test_steps_fails_only_when_a_number_is_not_finite():
    with pytest.raises(gradfit.FitError, match=r"cost is inf.*too large"):
        gradfit.fit(X, Y, plugins=[gp.GradientDescent(9), gp.Steps(1000)])


def test_batches_with_no_gradient_do_not_end_a_fit():
    x = np.r_[1.0, np.zeros(199)]
    result = run(x, 3 * x, gp.GradientDescent(0.9), gp.Batches(1), fit_intercept=False)
    assert result.status == "converged"
    assert result.theta == pytest.approx([3], rel=1e-9)


def test_a_rule_may_skip_steps():
    class EveryOtherStep:
        @gradfit.hookimpl
        def take_step(self, state):
            return state.theta - 0.05 * state.gradient * (state.iteration % 2 == 0)

    np.testing.assert_allclose(run(X, Y, EveryOtherStep()).theta, run(X, Y).theta, rtol=1e-8)


def test_a_fit_ends_once_theta_can_no_longer_change():
    assert run(X, Y, gp.Adam(0.1), gp.Batches(9), gp.CosineDecay(50)).iterations == 50 + 64
    result = run(X, Y, gp.GradientDescent(1e-20), initial_theta=[5] * 4)
    assert result.status == "stopped"
    assert "To get there, raise the learning rate" in result.message


def near_twins(gap, noise):
    x = np.c_[X[:, 0], X[:, 0] + gap * X[:, 1]]
    return x, x @ [5, -3] + noise * X[:, 2]


THRESHOLD = gp.GradientDescent(0.1), gp.GradientThreshold(1e-5)


@pytest.mark.parametrize(("gap", "noise"), [(1e-3, 0), (1e-3, 1e-3), (1e-7, 0)])
def test_a_threshold_met_far_from_the_best_coefficients_is_not_convergence(gap, noise):
    with pytest.warns(gradfit.ConvergenceWarning, match=r"coefficient of 'x\d' is [01]"):
        assert gradfit.fit(*near_twins(gap, noise), plugins=THRESHOLD).status == "stopped"


@pytest.mark.parametrize("noise", np.geomspace(3e-3, 1, 9))
def test_the_verdict_turns_at_the_standard_error(noise):
    x, y = near_twins(1e-3, 0)
    residual = sm.OLS(X[:, 2], with_ones(x)).fit().resid
    best, result = (
        sm.OLS(y + noise * residual, with_ones(x)).fit(),
        run(x, y + noise * residual, *THRESHOLD),
    )
    beyond = (np.abs(best.params - result.theta) > best.bse)[1:].any()
    assert result.status == ("stopped" if beyond else "converged")


@pytest.mark.parametrize(
    ("x", "y", "others"),
    [
        (X[:, 0] + 2, 3 * X[:, 0] + 6, []),  # an exact line through 0
        (X, 3 * X[:, 0], []),
        (*near_twins(0, 0.1), []),  # any split between two equal columns is an optimum
        (*near_twins(0, 0.1), [gp.Lasso(0.1)]),
        (X[:2], Y[:2], []),
        (*sample("classes"), [gp.Multinomial()]),
        (near_twins(0, 0)[0], sample("classes")[1], [gp.Multinomial()]),
    ],
)
def test_a_threshold_met_near_an_optimum_is_convergence(x, y, others):
    assert gradfit.fit(x, y, plugins=[*THRESHOLD, *others]).status == "converged"


def following(advice, rule, others, steps):
    """The plugins of a user who does as one remedy says."""
    number = re.search(r"\d[\d.e+-]*$", advice)
    if "rate" in advice:
        rate = (
            float(number[0]) if number else rule.learning_rate * (3 if "raise" in advice else 1 / 3)
        )
        rule = attrs.evolve(rule, learning_rate=rate)
    if "momentum" in advice:
        rule = attrs.evolve(rule, momentum=rule.momentum - 0.1)
    if "schedule" in advice:
        others = [gp.ExponentialDecay(0.99)]
    others = others + [gp.Standardize()] * ("Standardize" in advice)
    if "iterations" in advice:
        steps = int(advice.split()[6].replace(",", "")) if "far more" in advice else 5 * steps
    return [] if "automatic" in advice else [rule, *others, gp.IterationCap(steps)]


@pytest.mark.parametrize("kind", ["number", "binary"])
@pytest.mark.parametrize(
    ("scale", "rule", "others", "steps", "first"),
    [
        (1, gp.GradientDescent(0.001), [], 100, "raise the learning rate towards"),
        (1, gp.GradientDescent(0.5), [], 2, "allow more|raise"),
        (1, gp.Momentum(0.001), [], 30, "raise"),
        (1, gp.Momentum(1, 0.99), [], 100, "lower the momentum"),
        (1, gp.Adam(0.001), [], 100, "raise"),
        (1, gp.RMSProp(0.3, 0.5), [], 400, "lower the learning rate"),
        (1, gp.MiniBatch(0.2, 2), [], 60, "lower the learning rate"),
        (1, gp.GradientDescent(0.3), [gp.Batches(4)], 900, "lower the learning rate"),
        (1, gp.GradientDescent(0.001), [gp.Batches(4)], 300, "raise"),
        (1, gp.GradientDescent(0.05), [gp.ExponentialDecay(0.8)], 90, "make the schedule slower"),
        ([1, 100, 1], gp.GradientDescent(1e-4), [], 100, "add Standardize"),
    ],
)
def test_following_any_advice_helps(kind, scale, rule, others, steps, first):
    x, y = sample(kind)
    x, lowest = x * scale, run(x, y).cost
    result = run(x, y, rule, *others, gp.IterationCap(steps))
    remedies = result.message.partition("To get there, ")[2].removesuffix(".").split(", or ")
    assert re.match(first, remedies[0]), result.message
    for advice in remedies:
        followed = run(x, y, *following(advice, rule, others, steps))
        assert followed.cost - lowest < 0.9 * (result.cost - lowest), advice


@pytest.mark.parametrize("share", [0.99, 1.1])
def test_a_rate_near_or_past_the_limit_is_told_to_fall(share):
    limit = 2 / np.linalg.eigvalsh(with_ones(X).T @ with_ones(X) / len(Y))[-1]
    rule = gp.GradientDescent(share * limit)
    result = run(X, Y, rule, gp.Steps(20))
    advice = re.search("To get there, (lower the learning rate[^,]*)", result.message)[1]
    assert run(X, Y, *following(advice, rule, [], 20)).cost < result.cost


def test_early_stopping_keeps_clusters_whole():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "y": rng.normal(size=200), "c": rng.integers(0, 30, 200)}
    plugins = [gp.GradientDescent(0.1), gp.EarlyStopping()]
    problem = gradfit.fit(data, "y", cluster="c", plugins=plugins).problem
    fitted, held = (set(data["c"][p.rows.sample(200).numbers]) for p in (problem, problem.held_out))
    assert not fitted & held
    assert 5 <= len(held) <= 7


def test_a_rate_at_the_limit_is_not_told_to_go_on():
    x, plugins = [0, 1, 1, 3, 3], [gp.GradientDescent(0.5), gp.IterationCap(50)]
    with pytest.warns(gradfit.ConvergenceWarning) as caught:
        gradfit.fit(x, x, plugins=plugins, fit_intercept=False)
    assert "more iterations" not in str(caught[0].message)
    assert "largest stable" in str(caught[0].message)


@pytest.mark.parametrize(
    ("formula", "clusters"), [("y ~ x | c", 30), ("y ~ x + C(c)", 30), ("y ~ x", 2)]
)
def test_early_stopping_takes_single_rows_where_whole_clusters_would_not_do(formula, clusters):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=600), "y": rng.normal(size=600), "c": np.arange(600) % clusters}
    plugins = [gp.GradientDescent(0.1), gp.EarlyStopping(0.01 if clusters == 2 else 0.2)]
    result = gradfit.fit(data, formula=formula, cluster="c", plugins=plugins)
    assert len(set(data["c"][result.problem.rows.sample(600).numbers])) == clusters
    assert any("held out singly" in note for note in result.notes)


@pytest.mark.parametrize("seed", range(8))
def test_early_stopping_never_holds_out_a_whole_baseline(seed):
    data = {"c": list("abcd") * 25, "y": np.arange(100) % 4 * 10.0}
    plugins = [gp.GradientDescent(0.5), gp.EarlyStopping(seed=seed), gp.Steps(2)]
    rows = gradfit.fit(data, formula="y ~ c", cluster="c", plugins=plugins).problem.rows
    assert len(set(rows.sample(100).y)) == 4


def test_early_stopping_does_not_hide_a_rate_that_is_too_large():
    rng = np.random.default_rng(0)
    age, y = rng.uniform(20, 70, 200), rng.integers(0, 2, 200)
    with pytest.raises(gradfit.FitError, match="too large"):
        gradfit.fit(age, y, plugins=[gp.GradientDescent(), gp.EarlyStopping()])


@pytest.mark.parametrize(
    ("plugins", "faded"),
    [
        ([gp.GradientDescent(0.05, decay=1), gp.Steps(200)], True),
        ([gp.GradientDescent(0.01), gp.StepDecay(10, 0.5), gp.Steps(60)], True),
        ([gp.GradientDescent(0.1), gp.WarmUp(5000), gp.Steps(3)], False),
    ],
)
def test_a_rate_that_has_decayed_is_named_as_the_cause(plugins, faded):
    message = run(X, Y + 5, *plugins).message
    assert ("slower" in message, "allow" in message) == (faded, not faded)


@pytest.mark.parametrize("level", ["a", "z"])
@pytest.mark.parametrize(
    "model",
    [
        {"formula": "y ~ 0 + g"},
        {"y": "y", "fit_intercept": False},
        {"formula": "y ~ 0 + g", "cluster": np.arange(100)},
    ],
)
def test_without_an_intercept_no_level_is_held_out_whole(level, model):
    g = np.array(["m", "n"] * 50)
    g[gp.EarlyStopping().hold_out(np.arange(100)).argmax()] = level
    data = {"g": g, "y": np.where(g == level, 70.0, 100.0)}
    result = gradfit.fit(data, plugins=[gp.EarlyStopping()], **model)
    assert result.predict({"g": [level]}) == pytest.approx([70])


def test_no_absorbed_level_is_held_out_whole():
    x, y = np.random.default_rng(0).normal(size=(2, 120))
    data = {"unit": np.arange(120) % 60, "x": x, "y": y}
    result = gradfit.fit(data, formula="y ~ x | unit", plugins=[gp.EarlyStopping()])
    assert len(set(result.problem.rows.sample(200).numbers % 60)) == 60
    assert not any("not unique" in note for note in result.notes)


def test_rows_are_held_out_even_if_each_is_a_level():
    data = {"unit": np.arange(50), "y": np.arange(50) % 7}
    result = gradfit.fit(data, formula="y ~ 0 + C(unit)", plugins=[gp.Ridge(1), gp.EarlyStopping()])
    assert result.problem.held_out.rows.count == 10


def test_a_descent_on_many_columns_stops_as_near_the_optimum_as_any():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2000, 250)), rng.normal(size=2000)
    result = gradfit.fit(x, y, fit_intercept=False, plugins=[gp.GradientDescent(0.5)])
    assert result.status == "converged"
    np.testing.assert_allclose(result.theta, np.linalg.lstsq(x, y)[0], atol=1e-10)


def overfitted():
    random = np.random.default_rng(2)
    x = random.normal(size=(100, 60))
    return x, x[:, 0] + random.normal(size=100)


def test_early_stopping_compares_huber_costs_at_one_threshold():
    result = run(*overfitted(), gp.Huber(), gp.GradientDescent(0.1), gp.EarlyStopping(patience=200))
    held = result.problem.held_out.inputs.sample(100)
    errors = np.abs(result.history.theta @ with_ones(held.x).T - held.y).mean(axis=1)
    assert np.abs(result.predict(held.x) - held.y).mean() < 1.02 * errors.min() < 0.8 * errors[-1]


@attrs.frozen
class CtrlC:
    at: int

    @gradfit.hookimpl
    def on_iteration(self, state):
        if state.iteration == self.at:
            raise KeyboardInterrupt


def test_early_stopping_keeps_its_best_theta_after_ctrl_c():
    plugins = gp.GradientDescent(0.1), gp.EarlyStopping(patience=1000)
    ended, capped = (
        run(*overfitted(), *plugins, own) for own in (CtrlC(300), gp.IterationCap(300))
    )
    assert ended.message.startswith("Interrupted after 300 iterations. Kept θ from iteration")
    np.testing.assert_array_equal(ended.theta, capped.theta)


def test_an_interrupted_fit_is_not_reported_as_anything_else():
    plugins = gp.GradientDescent(2.5), gp.EarlyStopping(), CtrlC(2)
    assert gradfit.fit(X, Y, plugins=plugins).message.startswith("Interrupted after 2 iterations.")
