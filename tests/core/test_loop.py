import attrs
import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from gradfit import State, Stop, hookimpl
from gradfit.fitting.history import MAX_POINTS, History
from oracles import run, sample, with_ones

X, Y = sample()


class Recorder:
    def __init__(self):
        self.states, self.events = [], []

    @hookimpl
    def on_start(self):
        self.events.append("start")
        return "mine"

    @hookimpl
    def on_iteration(self, run, state):
        assert run == "mine"
        self.states.append(state)

    @hookimpl
    def on_finish(self, result):
        self.events.append(result.status)

    @hookimpl
    def on_close(self):
        self.events.append("close")


class Raises:
    def __init__(self, error):
        self.error = error

    @hookimpl
    def on_iteration(self, state):
        if state.iteration == 7:
            raise self.error


@pytest.mark.parametrize("rule", [gp.GradientDescent(1e-6), gp.AutomaticSolver(), gp.LBFGS()])
def test_states_are_in_the_users_coordinates(rule):
    x, recorder = 10 + X[:, 0], Recorder()
    result = run(x, Y, gp.Polynomial(2), rule, gp.IterationCap(5), recorder)
    a = with_ones(np.c_[x, x * x])
    assert [state.iteration for state in recorder.states] == list(range(result.iterations + 1))
    for state in recorder.states:
        residual = a @ state.theta - Y
        assert state.cost == pytest.approx(np.mean(residual**2) / 2)
        np.testing.assert_allclose(state.gradient, a.T @ residual / len(Y), atol=1e-8)
    assert recorder.events == ["start", result.status, "close"]


def test_ctrl_c_returns_the_fit_so_far():
    result = gradfit.fit(X, Y, plugins=[gp.GradientDescent(), Raises(KeyboardInterrupt)])
    assert (result.status, result.iterations) == ("stopped", 7)
    expected = run(X, Y, gp.GradientDescent(), gp.IterationCap(7))
    np.testing.assert_array_equal(result.theta, expected.theta)


def test_runs_are_closed_when_a_plugin_raises():
    recorder = Recorder()
    with pytest.raises(KeyError):
        gradfit.fit(X, Y, plugins=[recorder, gp.GradientDescent(), Raises(KeyError)])
    assert recorder.events == ["start", "close"]


def test_an_observer_that_fails_at_the_end_does_not_lose_the_result():
    class Fails:
        @hookimpl
        def on_finish(self):
            raise OSError("disk full")

    with pytest.warns(UserWarning, match="Fails failed after the fit: disk full"):
        assert gradfit.fit(X, Y, plugins=[Fails()]).status == "converged"


def test_plugins_cannot_change_theta_or_the_callers_arrays():
    class Meddler:
        @hookimpl
        def on_iteration(self, state):
            state.theta[0] = 1

    class InPlace:
        @hookimpl
        def map_features(self, x):
            x *= 2
            return x

    for plugin in (Meddler(), InPlace()):
        with pytest.raises(ValueError, match="read-only"):
            gradfit.fit(X, Y, plugins=[plugin])
    assert X.flags.writeable


def test_a_rule_needs_only_take_step_and_is_still_capped_and_checked():
    class Plain:
        def __init__(self, rate):
            self.rate = rate

        @hookimpl
        def take_step(self, state):
            return state.theta - self.rate * state.gradient

    np.testing.assert_allclose(run(X, Y, Plain(0.5)).theta, np.linalg.lstsq(with_ones(X), Y)[0])
    diverged = run(X, Y, Plain(5))
    assert diverged.status == "diverged"
    assert diverged.iterations < 15


def test_other_stops_add_to_the_default_ones():
    class Never:
        @hookimpl
        def should_stop(self):
            return None

    assert run(X, Y, gp.GradientDescent(0.5), Never()).status == "converged"
    assert run(X, Y, gp.MiniBatch(batch_size=100), Never()).iterations == 1000


def test_converging_on_the_last_allowed_step_is_converging():
    plugins = [gp.GradientDescent(0.5), gp.GradientThreshold()]
    needed = run(X, Y, *plugins).iterations
    assert run(X, Y, gp.IterationCap(needed), *plugins).status == "converged"


def test_a_stop_may_choose_the_theta_to_keep():
    class Keeps:
        @hookimpl
        def should_stop(self):
            return Stop("mine", theta=np.ones(4))

    result = gradfit.fit(X, Y, plugins=[Keeps()])
    np.testing.assert_allclose(result.predict(X), with_ones(X).sum(axis=1))
    assert result.cost == pytest.approx(np.mean((result.predict(X) - Y) ** 2) / 2)


def test_history_is_bounded_and_keeps_both_ends_and_every_rise():
    history, theta = History(2), np.zeros(2)
    for step in range(1_000_004):
        history.record(State(step, theta, -step + 3.0 * (step == 777_777), theta, theta))
    assert MAX_POINTS / 2 < len(history) <= MAX_POINTS
    assert history.iteration[:500].tolist() == list(range(500))
    assert history.iteration[-1] == 1_000_003
    assert 0 < np.diff(history.iteration).min() <= np.diff(history.iteration).max() <= 128
    assert history.largest_rise == 2


@pytest.mark.parametrize("rule", [gp.Momentum(0.5), gp.AutomaticSolver()])
def test_steps_gives_the_states_of_the_same_fit(rule):
    recorder, weight = Recorder(), np.arange(len(Y)) % 3
    options = {"sample_weight": weight, "initial_theta": [1, 2, 3], "fit_intercept": False}
    states = list(gradfit.steps(X, Y, plugins=[rule, recorder], **options))
    history = gradfit.fit(X, Y, plugins=[rule], **options).history
    assert [state.iteration for state in states] == history.iteration.tolist()
    np.testing.assert_array_equal([state.theta for state in states], history.theta)
    assert recorder.events == ["start", "converged", "close"]


def test_steps_are_taken_on_demand_and_leave_the_callers_settings_alone():
    recorder, settings = Recorder(), np.geterr()
    for state in gradfit.steps(X, Y, plugins=[gp.GradientDescent(), recorder]):
        assert np.geterr() == settings
        if state.iteration == 2:
            break
    assert (len(recorder.states), recorder.events) == (3, ["start", "close"])


def test_steps_refuses_warns_and_raises_as_fit_does():
    with pytest.raises(gradfit.InputError, match="initial_theta"):
        gradfit.steps(X, Y, initial_theta=[0])
    with pytest.raises(gradfit.FitError, match="too large"):
        list(gradfit.steps(X, Y, plugins=[gp.GradientDescent(9)]))
    plugins = [gp.GradientDescent(), gp.IterationCap(2)]
    with pytest.warns(gradfit.ConvergenceWarning) as caught:
        [*gradfit.steps(X, Y, plugins=plugins), gradfit.fit(X, Y, plugins=plugins)]
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_an_observers_folder_is_made_for_it(tmp_path):
    class Log:
        @hookimpl
        def on_start(self, output):
            output.path("logs/log.txt").write_text("started")

    gradfit.fit(X, Y, plugins=[Log()], output=tmp_path / "new")
    assert (tmp_path / "new/logs/log.txt").read_text() == "started"
    with pytest.raises(gradfit.InputError, match="Cannot write"):
        gradfit.fit(X, Y, plugins=[Log()], output=tmp_path / "new/logs/log.txt")


def test_a_cost_that_never_settles_is_still_capped():
    @attrs.frozen
    class Restless(gp.SquaredError):
        @hookimpl
        def retune_cost(self):
            return {"memo": 1}

    plugins = Restless(), gp.GradientDescent(), gp.GradientThreshold(1e9), gp.IterationCap(5)
    assert run(X, Y, *plugins).iterations == 5
