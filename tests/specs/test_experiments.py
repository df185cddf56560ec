"""The tutorials' experiments, where the tutorials are wrong, and that the specs can fail."""

import attrs
import numpy as np
import pytest

import gradfit
from gradfit import registry
from gradfit.drawing import Picture
from gradfit.specs import builtin_specs, load_spec, run_spec
from gradfit_plugins import GradientDescent, GradientThreshold, SquaredError


def without_pictures(name):
    spec = load_spec(name)
    kept = [entry for entry in spec.plugins if not isinstance(entry.create(), Picture)]
    return attrs.evolve(spec, plugins=kept)


def failures(outcome):
    return [check.what for check in outcome.checks if not check.passed]


@pytest.fixture
def swap(monkeypatch):
    """Make a plugin's name give another class."""

    def swap_in(name, faulty):
        find = registry.find
        monkeypatch.setattr(
            registry, "find", lambda asked: faulty if asked == name else find(asked)
        )

    return swap_in


@pytest.fixture(scope="module")
def stand_in():
    return np.loadtxt(
        builtin_specs()["linear-fit"].with_suffix(".csv"), delimiter=",", skiprows=1
    ).T


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    return (
        run_spec(without_pictures("linear-fit"), tmp_path_factory.mktemp("linear")).runs[0].result
    )


@pytest.fixture(scope="module")
def quadratic():
    return run_spec(without_pictures("quadratic-fit")).runs[0].result


def test_quadratic_fit_takes_the_known_path(quadratic):
    assert quadratic.iterations == 17_483
    assert quadratic.theta == pytest.approx([2.504097, 2.958759, 4.126069], abs=1e-6)


def test_linear_fit_takes_the_known_path(linear):
    assert linear.iterations == 16_095
    assert linear.theta == pytest.approx([-0.221610, 1.057422], abs=1e-6)


def test_the_stand_in_data_is_what_its_spec_says(stand_in):
    x = np.linspace(0, 10, 50)
    assert stand_in == pytest.approx(np.array([x, x + np.random.default_rng(0).normal(0, 0.5, 50)]))


@pytest.mark.parametrize("name", ["quadratic-fit", "plane-fit", "surface-fit", "hyperplane-fit"])
def test_the_ranges_hold_for_another_seed(name):
    assert failures(run_spec(without_pictures(name).using(seed=2024))) == []


def test_titanic_kaggle_passes_on_the_download(reference_data):
    spec = without_pictures("titanic-kaggle").using(data=reference_data / "titanic" / "train.csv")
    assert run_spec(spec).passed


def test_a_flipped_gradient_breaks_the_spec(swap):
    class Uphill(GradientDescent):
        @gradfit.hookimpl
        def take_step(self, state):
            return state.theta + self.learning_rate * state.gradient

    swap("gradient_descent", Uphill)
    assert {"status", "cost", "theta[x]"} <= set(
        failures(run_spec(without_pictures("quadratic-fit")))
    )


def scaled_cost(loss_factor, slope_factor):
    class Scaled(SquaredError):
        @gradfit.hookimpl
        def pointwise_cost(self, z, y):
            return loss_factor * (z - y) ** 2 / 2, slope_factor * (z - y)

        @gradfit.hookimpl
        def pointwise_curvature(self, z):
            return np.full(len(z), float(slope_factor))

    return Scaled


# With 100 rows, m/2 is 10,000 times 1/(2m).
@pytest.mark.parametrize("factors", [(1, -1), (10_000, 1)], ids=["flipped", "m/2"])
def test_a_cost_that_disagrees_with_its_gradient_is_refused(swap, factors):
    swap("squared_error", scaled_cost(*factors))
    with pytest.raises(gradfit.InputError, match="slope"):
        run_spec(without_pictures("quadratic-fit"))


def test_the_factor_m_over_2_in_both_cost_and_gradient_breaks_the_spec(swap):
    swap("squared_error", scaled_cost(10_000, 10_000))
    assert {"status", "cost"} <= set(failures(run_spec(without_pictures("quadratic-fit"))))


def test_the_one_sided_stop_breaks_the_spec(swap):
    class OneSided(GradientThreshold):
        @gradfit.hookimpl
        def should_stop(self, state):
            if (state.gradient < self.tolerance).all():
                return gradfit.Stop("The gradient is small.", "converged")

    swap("gradient_threshold", OneSided)
    outcome = run_spec(without_pictures("linear-fit"))
    assert outcome.runs[0].result.iterations == 0
    assert {"from (0, 1): theta[0]", "from (0, 1): theta[1]"} <= set(failures(outcome))


def test_the_cost_has_the_factor_that_its_gradient_needs(stand_in, linear):
    x, y = stand_in
    assert linear.history.cost[0] == pytest.approx(((x - y) ** 2).sum() / (2 * len(x)))


def test_noise_with_mean_one_half_moves_the_intercept():
    data = load_spec("quadratic-fit").data
    columns = attrs.evolve(data.generate, rows=200_000).columns(seed=0)
    fitted = gradfit.fit(columns["x"], columns["y"], plugins=[registry.create("polynomial")])
    assert fitted.theta[0] == pytest.approx(2.5, abs=0.01)


def test_a_negative_gradient_does_not_stop_the_descent(linear):
    assert (linear.problem.evaluate(np.array([0.0, 1.0])).gradient < -0.001).all()
    assert linear.iterations > 0
    assert np.abs(linear.gradient).max() <= 0.001


def test_the_cost_curve_is_lowest_at_one():
    spec = attrs.evolve(without_pictures("cost-curve"), sweep={}, runs=[])
    result = run_spec(spec).runs[0].result
    thetas = np.linspace(0, 2, 9)
    costs = [result.problem.evaluate(np.array([theta])).cost for theta in thetas]
    assert costs == pytest.approx(2 * thetas**2 - 4 * thetas + 2)
    assert result.theta == pytest.approx([1], abs=1e-5)


def test_the_picture_draws_the_fitted_line(linear):
    (entry,) = (entry for entry in load_spec("linear-fit").plugins if entry.name == "fit_plot")
    lines = entry.create().figure(linear).axes[0].lines
    x, y = next(line for line in lines if line.get_label() == "Prediction").get_data()
    assert y == pytest.approx(-0.221610 + 1.057422 * x, abs=1e-4)


def test_too_large_a_rate_ends_without_a_cap_being_named(stand_in):
    with pytest.raises(gradfit.FitError) as failure:
        gradfit.fit(*stand_in, plugins=[GradientDescent(0.1), GradientThreshold(0.001)])
    assert failure.value.result.iterations < 20


def test_the_course_exercise_as_a_spec(reference_data, run):
    assert run(f"""
        data: {{file: '{reference_data / "ng" / "ex1data1.txt"}'}}
        plugins: [gradient_descent: {{learning_rate: 0.01}}, iteration_cap: {{iterations: 1500}}]
        expect:
          status: capped
          theta: {{intercept: [-3.63035, -3.63025], x1: [1.16635, 1.16645]}}
    """).passed
