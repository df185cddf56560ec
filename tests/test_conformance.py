"""Every built-in plugin conforms, and each check fails on a plugin that breaks its rule."""

from pathlib import Path

import attrs
import numpy as np
import pytest

import gradfit
from gradfit import CostTraits, RuleTraits, Stop, StopTraits, hookimpl, registry, testing
from gradfit_plugins import (
    Bounds,
    Firth,
    Gamma,
    Logistic,
    Multinomial,
    NegativeBinomial,
    Ordinal,
    Poisson,
    Polynomial,
    Quantile,
)

REQUIRED_OPTIONS = {
    "group_lasso": {"strength": 0.1},
    "bounds": {"lower": 0.1, "upper": 1},
    "ridge": {"strength": 0.1},
    "lasso": {"strength": 0.1},
    "ada_grad": {"learning_rate": 0.1},
    "batches": {"size": 16},
    "step_decay": {"every": 100},
    "exponential_decay": {"factor": 0.99},
    "cosine_decay": {"steps": 300},
    "warm_up": {"steps": 5},
    "steps": {"n": 5},
    "time_limit": {"seconds": 3600},
    "descent_animation": {"frames": 2},
}
BUILT_IN = [e.name for e in registry.installed() if registry.package_of(e) == "gradfit"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_conforms(name):
    assert testing.check_plugin(registry.create(name, REQUIRED_OPTIONS.get(name)))


def plugin(base=object, **hooks):
    """An instance of `base` with these functions as its hooks."""
    return type("Faulty", (base,), {name: hookimpl(hook) for name, hook in hooks.items()})()


def squared(self, z, y):
    return (z - y) ** 2 / 2, z - y


def downhill(self, state):
    return state.theta - 0.1 * state.gradient


def test_plain_plugins_of_a_few_lines_conform():
    def asymmetric(self, z, y):
        weight = np.where(z > y, 3.0, 1.0)
        return weight * (z - y) ** 2 / 2, weight * (z - y)

    sound = {
        "feature map": plugin(map_features=lambda self, x: np.log(x)),
        "cost": plugin(pointwise_cost=asymmetric),
        "penalty": plugin(smooth_penalty=lambda self, theta: ((theta**4).sum(), 4 * theta**3)),
        "update rule": plugin(take_step=downhill),
        "stop": plugin(should_stop=lambda self, state: Stop("low") if state.cost < 0.6 else None),
        "observer": plugin(on_iteration=lambda self, state: None),
    }
    for role, instance in sound.items():
        assert testing.check_plugin(instance) == [role]


class CountsItsCalls:
    def __init__(self):
        self.calls = 0

    @hookimpl
    def should_stop(self):
        self.calls += 1
        return Stop("enough") if self.calls > 5 else None


class ForgetsItsVelocity:
    @hookimpl
    def on_start(self):
        return [0.0]

    @hookimpl
    def take_step(self, state, run):
        run[0] = 0.9 * run[0] + state.gradient
        return state.theta - 0.05 * run[0]


@attrs.frozen
class HidesItsOption:
    power: object = attrs.field(default=np.float32(2))

    @hookimpl
    def map_features(self, x):
        return x**self.power


def naive_logistic(self, z, y):
    chance = 1 / (1 + np.exp(-z))
    return -y * np.log(chance) - (1 - y) * np.log(1 - chance), chance - y


def stale_point(self, state, problem):
    return problem.evaluate(downhill(self, state))._replace(cost=problem.evaluate(state.theta).cost)


def one_sided(self, state):
    return Stop("small", "converged") if (state.gradient < 1e-5).all() else None


def meddle(self, state):
    state.gradient.setflags(write=True)
    state.gradient[:] /= 2


def stray_file(self):
    Path("log.txt").write_text("done")


def unlisted_file(self, output):
    output.folder.mkdir()
    output.path("log.txt").write_text("done")


def finish_needs_steps(self, result):
    return result.history.cost[1]


def swapped_cut_slopes(self, z, y, parameters):
    loss, slope, own = Ordinal.pointwise_cost(self, z, y, parameters)
    return loss, slope, {"cuts": own["cuts"] + [1, 0]}  # no fit reads the first cut's slope


def half_a_likelihood(self, z, y, parameters):
    return -self.pointwise_deviance(z, y, parameters) / 2


def double_firth(self, theta, problem):
    value, gradient = Firth.row_penalty(self, theta, problem)
    return 2 * value, gradient


def onto_a_ball(self, theta):
    """Right only if every entry has the same step."""
    return theta / max(np.linalg.norm(theta), 1)


def in_a_ball(self, theta):
    return 0.0 if np.linalg.norm(theta) <= 1 + 1e-12 else np.inf


def by_column(self):
    return CostTraits(side_columns=("w",))


FAULTS = {
    testing.check_feature_map: [
        (plugin(map_features=lambda self, x: x - x.mean(axis=0)), "other rows of its block"),
        (plugin(map_features=lambda self, x: np.square(x, out=x)), "read-only"),
        (plugin(map_features=lambda self, x: x[:, 0]), "2-D array"),
        (
            plugin(map_features=lambda self, x: x, learn_features=lambda self: np.zeros(2)),
            "what it learns must be JSON",
        ),
        (
            plugin(map_features=lambda self, x: x, name_features=lambda self: ["a", "a"]),
            "names must differ",
        ),
        (HidesItsOption(), "its options must be JSON"),
        (
            plugin(Polynomial, shift_features=lambda self, learnt: [(0, 0, 1)]),
            "features of x - centre",
        ),
        (Logistic(), "none of that role's hooks"),
    ],
    testing.check_cost: [
        (plugin(pointwise_cost=lambda self, z, y: ((z - y) ** 2, z - y)), "not the derivative"),
        (plugin(pointwise_cost=lambda self, z, y: (((z - y) ** 2).mean(), z - y)), "shapes"),
        (
            plugin(
                pointwise_cost=lambda self, z, y: np.divide(squared(self, z, y), len(y)).tolist()
            ),
            "other rows of its block",
        ),
        (plugin(Logistic, pointwise_cost=naive_logistic), "stay finite"),
        (plugin(Quantile, cost_traits=lambda self: CostTraits(smooth=True)), "slope jumps"),
        (plugin(Poisson, cost_traits=lambda self: CostTraits(quadratic=True)), "quadratic"),
        (plugin(Gamma, pointwise_curvature=lambda self, z: np.ones(len(z))), "curvature is not"),
        (plugin(Logistic, inverse_link=lambda self, z: np.tanh(z)), "must give probabilities"),
        (
            plugin(Multinomial, pointwise_deviance=lambda self, z, y: self.pointwise_cost(z, y)[0]),
            "deviance must",
        ),
        (
            plugin(Poisson, pointwise_log_likelihood=lambda self, z, y: np.exp(z) - y * z),
            "log_likelihood must",
        ),
        (
            plugin(Logistic, pointwise_information=lambda self, z: np.ones(len(z))),
            "expected curvature",
        ),
        (
            plugin(Poisson, target_quantile=lambda self, z, probability: z - probability),
            "quantile must rise",
        ),
        (plugin(Ordinal, pointwise_cost=swapped_cut_slopes), "slope in 'cuts' must"),
        (plugin(Ordinal, inverse_link=lambda self, z: z), "a column for each class"),
        (plugin(NegativeBinomial, pointwise_log_likelihood=half_a_likelihood), "every term"),
        (
            plugin(
                cost_traits=by_column,
                pointwise_cost=lambda self, z, y, side: ((z - y - side["w"]) ** 2 / 2, z - y),
            ),
            "not the derivative",
        ),
    ],
    testing.check_penalty: [
        (plugin(smooth_penalty=lambda self, theta: ((theta**2).sum(), theta)), "gradient of its"),
        (plugin(smooth_penalty=lambda self, theta: (theta @ theta, 2 * theta)), "ValueError"),
        (plugin(absolute_penalty=lambda self, spread: 1 / spread), "constant column"),
        (plugin(absolute_penalty=lambda self, spread: -spread), "0 or more"),
        (plugin(Firth, row_penalty=double_firth), "row_penalty must return the gradient"),
        (plugin(penalty_value=in_a_ball, proximal_step=onto_a_ball), "its own step"),
        (plugin(penalty_value=in_a_ball, proximal_step=lambda self, theta: theta), "finite where"),
        (plugin(penalty_value=in_a_ball), "needs both"),
    ],
    testing.check_update_rule: [
        (plugin(take_step=lambda self, state: state.theta + 0.1 * state.gradient), "halve"),
        (plugin(take_step=stale_point), "at its own θ"),
        (ForgetsItsVelocity(), "resumed fit"),
        (
            plugin(
                take_step=downhill, first_point=lambda self, problem: problem.evaluate(np.zeros(3))
            ),
            "start at the given θ",
        ),
        (
            plugin(
                take_step=lambda self, state: state.theta - 0.1 * state.gradient + 1e-9,
                rule_traits=lambda self: RuleTraits(takes_absolute_penalty=True),
            ),
            "exact zeros",
        ),
    ],
    testing.check_stop: [
        (plugin(should_stop=one_sided), "far from the optimum"),
        (plugin(should_stop=lambda self, state: state.iteration > 3), "None or a Stop"),
        (CountsItsCalls(), "two results"),
        (plugin(should_stop=meddle), "change the steps"),
        (
            plugin(
                should_stop=lambda self: None,
                stop_traits=lambda self: StopTraits(tests_convergence=True),
            ),
            "never met",
        ),
        (plugin(hold_out=lambda self, index: np.arange(len(index)) < 20), "number alone"),
    ],
    testing.check_observer: [
        (plugin(on_iteration=meddle), "must not change"),
        (plugin(on_finish=lambda self, result: result.theta.fill(0)), "must not change"),
        (plugin(on_finish=stray_file), "only where output.path"),
        (plugin(on_finish=unlisted_file), "output.files must list"),
        (plugin(on_finish=finish_needs_steps), "when the fit ended 'capped'"),
    ],
}


@pytest.mark.parametrize(
    ("check", "faulty", "rule"),
    [
        pytest.param(check, faulty, rule, id=f"{check.__name__}: {rule}")
        for check, cases in FAULTS.items()
        for faulty, rule in cases
    ],
)
def test_a_broken_rule_is_named(check, faulty, rule):
    with pytest.raises(testing.ConformanceError, match=rule):
        check(faulty)


def test_a_cost_gets_its_side_columns_and_a_penalty_its_named_ones():
    def shifted(self, z, y, side):
        return squared(self, z, y + side["w"])

    testing.check_cost(plugin(cost_traits=by_column, pointwise_cost=shifted))
    age = np.linspace(20, 60, 30)
    with pytest.raises(testing.ConformanceError, match="'age' is not among"):
        testing.check_penalty(Bounds({"age": 0}))
    testing.check_penalty(Bounds({"age": 0}), {"age": age}, np.sin(age))


def test_a_misspelt_hook_is_named():
    with pytest.raises(testing.ConformanceError, match="Did you mean 'should_stop'"):
        testing.check_plugin(plugin(shuld_stop=lambda self: None))


def test_a_plugin_that_needs_its_own_data_can_be_given_it():
    def needs_three(self, problem):
        if len(problem.design.features) != 3:
            raise gradfit.InputError("three inputs, please")

    picky, x = plugin(on_start=needs_three), np.random.default_rng(0).normal(size=(40, 4))
    with pytest.raises(testing.ConformanceError, match="three inputs"):
        testing.check_observer(picky)
    testing.check_observer(picky, x[:, :3], x[:, 3])


def test_a_reader_that_takes_every_file_is_named():
    with pytest.raises(testing.ConformanceError, match="must return None"):
        testing.check_plugin(plugin(read_file=lambda self: "rows"))
