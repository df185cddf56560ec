import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from oracles import run, sample

X, Y = sample("binary")


class Crash:
    def __init__(self, error=MemoryError):
        self.error = error

    @gradfit.hookimpl
    def on_iteration(self, state):
        if state.iteration == 13:
            raise self.error


@pytest.mark.parametrize(
    "plugins",
    [
        [gp.Momentum(0.1, decay=0.01)],
        [gp.Adam(0.1), gp.CostPlateau(1e-2, patience=8)],
        [gp.MiniBatch(0.1, seed=3), gp.EarlyStopping(patience=15)],
        [gp.Backtracking(), gp.Lasso(0.01), gp.Polynomial(3)],
        [gp.Nesterov(0.1), gp.Huber()],
    ],
)
@pytest.mark.parametrize(("error", "seconds"), [(MemoryError, 0), (KeyboardInterrupt, 1000)])
def test_a_resumed_run_ends_at_the_same_theta(tmp_path, plugins, error, seconds):
    plugins = [*plugins, gp.IterationCap(40)]
    checkpoint = gp.Checkpoint(tmp_path / "run.json", seconds)
    try:
        run(X, Y, *plugins, checkpoint, Crash(error))
    except MemoryError:
        assert error is MemoryError
    resumed, alone = run(X, Y, checkpoint, *plugins), run(X, Y, *plugins)
    assert resumed.history.iteration[0] == 13
    assert resumed.iterations == alone.iterations
    np.testing.assert_array_equal(resumed.theta, alone.theta)


@pytest.mark.parametrize("kind", ["number", "binary", "classes"])
@pytest.mark.parametrize("stop_at", [1, 4])
@pytest.mark.parametrize("rule", [gp.LBFGS(3), gp.Newton(), gp.AutomaticSolver()])
def test_a_searching_rule_resumes(tmp_path, kind, stop_at, rule):
    x, y = sample(kind)
    x, checkpoint = x + 1e3, gp.Checkpoint(tmp_path / "run.json")
    plugins = [rule, {"number": gp.Huber(), "binary": gp.Logistic()}.get(kind, gp.Multinomial())]
    run(x, y, *plugins, checkpoint, gp.IterationCap(stop_at))
    resumed, alone = run(x, y, *plugins, checkpoint), run(x, y, *plugins)
    assert resumed.history.iteration[0] == stop_at
    assert resumed.status == "converged"
    exact = isinstance(rule, gp.LBFGS)
    np.testing.assert_allclose(resumed.theta, alone.theta, rtol=0 if exact else 1e-8)


def test_a_killed_process_resumes(tmp_path):
    script = """
import os, gradfit, gradfit_plugins as gp, numpy as np
class Kill:
    @gradfit.hookimpl
    def on_iteration(self, state):
        if state.iteration == 9:
            os._exit(9)
x = np.arange(9.0)
gradfit.fit(x, x**2, plugins=[gp.Adam(), gp.Checkpoint(seconds=0), Kill()])
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    x, plugins = np.arange(9.0), [gp.Adam(), gp.IterationCap(30)]
    resumed = run(x, x**2, *plugins, gp.Checkpoint(), output=tmp_path)
    assert resumed.history.iteration[0] == 9
    np.testing.assert_array_equal(resumed.theta, run(x, x**2, *plugins).theta)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    shutil.copy(Path(__file__).with_name("checkpoint-format-1.json"), tmp_path / "checkpoint.json")
    x, plugins = np.arange(9.0), [gp.Adam(), gp.IterationCap(30)]
    resumed = run(x, x**2, *plugins, gp.Checkpoint(), output=tmp_path)
    assert resumed.history.iteration[0] == 9
    np.testing.assert_allclose(resumed.theta, run(x, x**2, *plugins).theta, rtol=1e-12)


def test_other_data_plugins_and_files_are_refused_and_left_alone(tmp_path):
    path = tmp_path / "run.json"
    run(X, Y, gp.Adam(), gp.IterationCap(5), gp.Checkpoint(path))
    saved = path.read_text()
    changed = X.copy()
    changed[150, 2] += 1e-12
    for text, x, rule, message in [
        (saved, changed, gp.Adam(), "other data"),
        (saved, X, gp.Adam(0.5), "other plugins"),
        (json.dumps(json.loads(saved) | {"version": 2}), X, gp.Adam(), "newer gradfit"),
        ("x,y\n1,2\n", X, gp.Adam(), "not a readable checkpoint"),
    ]:
        path.write_text(text)
        with pytest.raises(gradfit.InputError, match=message):
            run(x, Y, rule, gp.Checkpoint(path))
        assert path.read_text() == text


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    run(X, Y, gp.ProgressBar())
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "iteration" in shown.err if terminal else shown.err == ""
