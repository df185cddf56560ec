import pickle
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from gradfit import InputError, hookimpl, registry
from oracles import own_cost, run, sample

X, Y = sample()


class Misspelt:
    @hookimpl
    def on_iteraton(self, state): ...


class WrongArgument:
    @hookimpl
    def on_iteration(self, stat): ...


class Undecorated(gp.SquaredError):
    def pointwise_cost(self, z, y):
        return abs(z - y), np.sign(z - y)


class LinkOnly:
    @hookimpl
    def inverse_link(self, z):
        return z


class WrapsTheCost:
    @hookimpl(wrapper=True)
    def pointwise_cost(self):
        return (yield)


class WrapsTheErrors:
    @gradfit.hookimpl(wrapper=True)
    def gradient_variance(self):
        return 4 * (yield)


class NoYield:
    @hookimpl(wrapper=True)
    def on_finish(self): ...


class FlatMap:
    @hookimpl
    def map_features(self, x):
        return x[:, 0]


class Counter:
    def __init__(self):
        self.seen = []

    @hookimpl
    def on_iteration(self, state):
        self.seen.append(state.iteration)


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ([gp.SquaredError(), gp.Huber()], "one cost, but was given SquaredError and Huber"),
        ([gp.Adam(), gp.Newton()], "one update rule"),
        ([Misspelt()], "on_iteraton is not a hook. Did you mean 'on_iteration'"),
        ([WrongArgument()], "stat"),
        ([gp.SquaredError], r"is a class.*SquaredError\(\)"),
        ([object()], "not a plugin"),
        (["squared_error"], "not a plugin"),
        ([Undecorated()], "pointwise_cost is named like a hook but lacks"),
        ([LinkOnly()], "also needs pointwise_cost"),
        ([WrapsTheCost()], "pointwise_cost cannot be a wrapper"),
        ([WrapsTheErrors()], "gradient_variance cannot be a wrapper"),
        ([NoYield()], "not a generator"),
        ([gp.Batches(8)], "AutomaticSolver reads the rows itself"),
        ([gp.Batches(8), gp.Backtracking()], "Backtracking reads the rows itself"),
        ([gp.Batches(8), gp.LBFGS()], "LBFGS reads the rows itself"),
        ([gp.Batches(8), gp.Newton()], "Newton reads the rows itself"),
        ([gp.Batches(8), gp.MiniBatch()], "MiniBatch reads the rows itself"),
        ([gp.WarmUp(5)], "AutomaticSolver has no fixed one"),
        ([gp.WarmUp(5), gp.Backtracking()], "Backtracking has no fixed one"),
        ([FlatMap()], "2-D array"),
        ([own_cost(lambda z, y: (np.mean((z - y) ** 2), z - y))], r"shapes \(\) and"),
        ([own_cost(lambda z, y: (z - y) ** 2)], "loss and slope"),
        ([gp.Quantile(), gp.LBFGS()], "LBFGS needs a smooth cost"),
        ([own_cost(lambda z, y: (abs(z - y), np.sign(z - y))), gp.Newton()], "has a kink"),
        ([gp.Lasso(0.1), gp.Adam()], "cannot reach the exact zeros"),
        ([gp.Polynomial(100)], "limit of 5,000"),
    ],
)
def test_mistakes_are_named_before_the_first_step(plugins, message):
    counter = Counter()
    with pytest.raises(InputError, match=message):
        gradfit.fit(X, Y, plugins=[counter, *plugins])
    assert counter.seen == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: gp.GradientDescent(learning_rate=0),
        lambda: gp.GradientDescent(learning_rate="0.1"),
        lambda: gp.Polynomial(degree=2.7),
        lambda: gp.IterationCap(True),
        lambda: gp.Ridge(float("nan")),
        lambda: gp.Lasso(1, standardize="no"),
        lambda: gp.Quantile(1),
    ],
)
def test_bad_options_are_refused(make):
    with pytest.raises(InputError, match="must be"):
        make()


def test_a_whole_number_may_be_written_with_an_exponent():
    assert repr(gp.IterationCap(1e5)) == "IterationCap(iterations=100000)"


def test_initial_theta_of_the_wrong_length_names_the_coefficients():
    with pytest.raises(InputError, match="intercept, x1, x2, x3"):
        gradfit.fit(X, Y, initial_theta=[0, 0])


def test_one_instance_serves_many_fits_at_once():
    plugins = [gp.Standardize(), gp.Huber(), gp.Momentum(0.1), gp.CostPlateau()]
    problems = [sample(seed=seed) for seed in range(6)]
    alone = [run(*problem, *plugins).theta for problem in problems]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(lambda problem: run(*problem, *plugins).theta, problems))
    np.testing.assert_array_equal(together, alone)


def test_equal_instances_both_apply():
    twice = gradfit.fit(X, Y, plugins=[gp.Ridge(0.1), gp.Ridge(0.1)])
    np.testing.assert_allclose(twice.theta, gradfit.fit(X, Y, plugins=[gp.Ridge(0.2)]).theta)


def test_a_module_can_be_a_plugin():
    module = types.ModuleType("stopper")
    module.should_stop = hookimpl(lambda state: gradfit.Stop("enough") if state.iteration else None)
    result = gradfit.fit(X, Y, plugins=[gp.GradientDescent(), module])
    assert (result.status, result.iterations) == ("stopped", 1)


def test_a_plugin_may_keep_another_plugins_hook():
    cost = own_cost(lambda z, y: cost.inner(z, y))
    cost.inner = gp.SquaredError().pointwise_cost
    np.testing.assert_allclose(run(X, Y, cost).theta, run(X, Y).theta)


@pytest.mark.parametrize(
    ("kind", "cost"),
    [("number", "squared_error"), ("binary", "logistic"), ("count", "squared_error")],
)
def test_the_result_names_the_default_cost(kind, cost):
    assert gradfit.fit(*sample(kind)).cost_name == cost


def test_a_result_can_be_pickled():
    result = gradfit.fit(X, Y, plugins=[gp.Polynomial(2)])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).predict(X), result.predict(X))


def test_every_built_in_is_registered_under_its_name_in_snake_case():
    entries = [e for e in registry.installed() if registry.package_of(e) == "gradfit"]
    assert {entry.name: registry.load(entry) for entry in entries} == {
        registry.name_of(getattr(gp, name)): getattr(gp, name) for name in gp.__all__
    }


def test_the_registry_offers_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'polynomial'"):
        registry.create("polynomal")
    with pytest.raises(InputError, match="Did you mean 'degree'"):
        registry.create("polynomial", {"degre": 2})
    with pytest.raises(InputError, match="strength"):
        registry.create("ridge")


def test_another_package_cannot_take_over_a_built_in_name(tmp_path, monkeypatch):
    info = tmp_path / "rival-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: rival\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gradfit]\nsquared_error = gone:A\nlost = gone:B\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.find("squared_error") is gp.SquaredError
    with pytest.raises(InputError, match="'lost' from rival is broken"):
        registry.find("lost")


def logger(log, name, hook, **options):
    def plain(self):
        log.append(name)

    def wrapper(self):
        log.append(f"<{name}")
        result = yield
        log.append(f"{name}>")
        return result

    wraps = options.get("wrapper") or options.get("hookwrapper")
    return type(name, (), {hook: hookimpl(**options)(wrapper if wraps else plain)})()


@pytest.mark.parametrize(
    "hook", ["on_start", "on_iteration", "should_stop", "review_stop", "on_finish", "on_close"]
)
def test_hooks_run_as_given_unless_marked_and_inside_their_wrappers(hook):
    log = []
    marks = {
        "last": {"trylast": True},
        "b": {},
        "old": {"hookwrapper": True},
        "a": {},
        "new": {"wrapper": True},
        "first": {"tryfirst": True},
        "outer": {"wrapper": True, "tryfirst": True},
    }
    run(X, Y, *[logger(log, name, hook, **marks[name]) for name in marks], gp.Steps(1))
    assert " ".join(log[:10]) == "<outer <old <new first b a last new> old> outer>"


@pytest.mark.parametrize(
    "hook",
    [
        "first_point",
        "take_step",
        "rule_traits",
        "stop_traits",
        "prepare_step",
        "estimate_point",
        "rate_factor",
        "resume_from",
        "save_run",
    ],
)
def test_a_wrapper_that_passes_the_result_on_changes_nothing(hook, tmp_path):
    log, plugins = [], [gp.Adam(), gp.Batches(9), gp.WarmUp(2), gp.Steps(3)]
    wrapped = run(
        X, Y, *plugins, logger(log, "w", hook, wrapper=True), gp.Checkpoint(tmp_path / "c")
    )
    assert log[:2] == ["<w", "w>"]
    np.testing.assert_array_equal(wrapped.theta, run(X, Y, *plugins).theta)


def test_a_wrapper_can_replace_a_result_or_an_exception():
    class Clip:
        @hookimpl
        def on_start(self):
            return 0.01

        @hookimpl(wrapper=True)
        def take_step(self, state, run):
            return state.theta + np.clip((yield) - state.theta, -run, run)

        @hookimpl(wrapper=True)
        def should_stop(self):
            try:
                return (yield)
            except ZeroDivisionError:
                return gradfit.Stop("caught")

    class Fails:
        @hookimpl
        def should_stop(self, state):
            return 1 / (3 - state.iteration) and None

    result = gradfit.fit(X[:, 0], 9 + 9 * X[:, 0], plugins=[gp.GradientDescent(1), Clip(), Fails()])
    assert result.message.startswith("caught")
    np.testing.assert_allclose(result.theta, [0.03, 0.03])


def test_an_optional_hook_may_be_unknown():
    log = []
    assert run(X, Y, logger(log, "later", "on_new_thing", optionalhook=True)).status == "converged"
    assert log == []


class ChangesTheSetUp:
    @hookimpl(wrapper=True)
    def choose_features(self, features):
        return [at for at in (yield) if features[at].name != "x2"]

    @hookimpl(wrapper=True)
    def learn_features(self):
        learnt = yield
        return {**learnt, "spread": [2 * spread for spread in learnt["spread"]]}

    @hookimpl(wrapper=True)
    def name_features(self):
        return [feature._replace(name=feature.name.upper()) for feature in (yield)]


def test_wrappers_of_a_maps_set_up_reach_the_saved_model(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2))
    y = 1 + x @ [3, 5]
    result = gradfit.fit(x, y, plugins=[gp.Standardize(), ChangesTheSetUp()])
    assert dict(zip(result.names[1:], result.theta[1:], strict=True)) == pytest.approx(
        {"X1": 3 * 2 * x[:, 0].std(), "x2": 5}
    )
    result.save(tmp_path / "model.json")
    assert gradfit.load(tmp_path / "model.json").predict(x) == pytest.approx(y)


def test_a_wrapper_can_change_where_a_costs_parameters_start():
    class StartsAtSeven:
        @hookimpl(wrapper=True)
        def cost_parameters(self):
            return {name: gradfit.Parameter(7.0, own.kind) for name, own in (yield).items()}

    plugins = [gp.NegativeBinomial(), StartsAtSeven(), gp.GradientDescent(1e-12), gp.Steps(1)]
    result = gradfit.fit([0, 1, 2, 3, 4], [0, 9, 1, 30, 2], plugins=plugins)
    assert [*result.parameters.values()] == pytest.approx([7.0])


@pytest.mark.parametrize("plugins", [[], [gp.Newton()], [gp.Lasso(0.01)], [gp.Quantile()]])
def test_a_solver_goes_on_from_where_a_wrapper_puts_it(plugins):
    class ShortSteps:
        @hookimpl(wrapper=True)
        def take_step(self, state):
            if isinstance(taken := (yield), gradfit.Stop):
                return taken
            return state.theta + np.clip(taken.theta - state.theta, -0.1, 0.1)

    start = np.zeros(4) if plugins == [gp.Quantile()] else None  # its own is near the optimum
    result = gradfit.fit(X, Y, plugins=[ShortSteps(), *plugins], initial_theta=start)
    assert result.status == "converged"
    assert np.abs(np.diff(result.history.theta, axis=0)).max() <= 0.1 + 1e-12
    assert result.iterations >= np.abs(result.theta).max() / 0.1 > 5
    np.testing.assert_allclose(result.theta, gradfit.fit(X, Y, plugins=plugins).theta, 1e-8)


def test_a_wrapper_that_keeps_a_solver_from_the_optimum_is_not_called_converged():
    class NoHigher:
        @hookimpl(wrapper=True)
        def take_step(self):
            taken = yield
            return taken if isinstance(taken, gradfit.Stop) else np.minimum(taken.theta, 0.1)

    with pytest.warns(gradfit.ConvergenceWarning, match="short of the optimum"):
        assert gradfit.fit(X, Y, plugins=[NoHigher()]).status == "stopped"
