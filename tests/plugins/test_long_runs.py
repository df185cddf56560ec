import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from gradfit.numerics import Coded, Dense, Sparse
from gradfit_plugins.observers.checkpoint_file import _hash_nonzero_cells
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
        [gp.RMSProp(), gp.Batches(24), gp.CosineDecay(50)],
        [gp.AdaGrad(0.1), gp.Batches(9), gp.EarlyStopping(patience=50)],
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


@pytest.mark.parametrize(
    "plugins",
    [[gp.GradientDescent(3.0), gp.SquaredError()], [gp.GradientDescent(90.0), gp.Logistic()]],
)
def test_a_run_that_is_resumed_at_every_step_still_diverges(tmp_path, plugins):
    alone = run(X, Y, *plugins)
    for cap in range(1, alone.iterations + 1):
        saving = [gp.Checkpoint(tmp_path / "run.json"), gp.IterationCap(cap)]
        resumed = run(X, Y, *plugins, *saving)
    assert alone.status == "diverged"
    assert resumed.message == alone.message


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


ROW = np.arange(40)
TOWNS = {"x": (ROW % 7) / 4, "town": np.array(["a", "c", "b"])[ROW % 3], "y": (ROW**2 % 11) / 8}
RELEASED = json.loads(
    Path(__file__).with_name("checkpoints-with-categories-format-1.json").read_text()
)
RELEASED_PLUGINS = {
    "mini_batch": [gp.MiniBatch(0.1, 16, seed=3, decay=0.1), gp.Ridge(0.1)],
    "momentum": [gp.Polynomial(2), gp.Momentum(0.05, decay=0.01), gp.Huber()],
    "lbfgs": [gp.LBFGS(), gp.Huber(), gp.CostPlateau(), gp.EarlyStopping()],
}


@pytest.mark.parametrize("name", RELEASED)
def test_format_1_resumes_with_categories_and_is_saved_as_format_2(tmp_path, name):
    path = tmp_path / "run.json"
    path.write_text(json.dumps(RELEASED[name]["file"]))
    for start, cap in [(4, 8), (8, 12)]:
        resumed = run(
            TOWNS, "y", *RELEASED_PLUGINS[name], gp.IterationCap(cap), gp.Checkpoint(path)
        )
        assert resumed.history.iteration[0] == start
        assert json.loads(path.read_text())["version"] == 2
    released = np.array(RELEASED[name]["theta_at_12"])
    if not (held_out := resumed.problem.held_out):
        np.testing.assert_allclose(resumed.theta, released, rtol=1e-11)
        return
    # The release took the same steps, but kept one that was best only by a smaller threshold.
    assert np.abs(resumed.history.theta / released - 1).max(axis=1).min() < 1e-11
    assert resumed.theta.tolist() == RELEASED[name]["file"]["runs"]["EarlyStopping"]["theta"]
    assert held_out.evaluate(resumed.theta).cost < held_out.evaluate(released).cost


def test_format_1_resumes_with_imputed_means(tmp_path):
    saved = json.loads(Path(__file__).with_name("checkpoint-imputed-format-1.json").read_text())
    (path := tmp_path / "run.json").write_text(json.dumps(saved["file"]))
    row = np.arange(90)
    data = {"a": np.sqrt(row), "b": row**2 % 11 / 7, "y": row % 4}
    data["a"][::7] = data["b"][::5] = np.nan
    plugins = gp.Momentum(0.005), gp.IterationCap(12), gp.Checkpoint(path)
    resumed = run(data, "y", *plugins, missing="impute", sample_weight=1 + row % 3 / 7)
    assert resumed.history.iteration[0] == 4
    np.testing.assert_allclose(resumed.theta, saved["theta_at_12"], rtol=1e-11)


def test_a_checkpoint_is_refused_once_a_column_is_absorbed(tmp_path):
    plugins = gp.GradientDescent(0.1), gp.IterationCap(3), gp.Checkpoint(tmp_path / "run.json")
    run(TOWNS, "y", gp.Ridge(1), *plugins)
    with pytest.raises(gradfit.InputError, match="other absorbed columns"):
        run(TOWNS, "y", gp.Ridge(1), *plugins, absorb=["town"])


def test_lbfgs_of_format_1_resumes_where_it_was_on_columns_far_from_zero(tmp_path):
    path = shutil.copy(Path(__file__).with_name("checkpoint-lbfgs-format-1.json"), tmp_path)
    plugins = gp.Poisson(), gp.LBFGS(), gp.IterationCap(4), gp.Checkpoint(path)
    saved = json.loads(Path(path).read_text())["theta"]
    resumed = run(100.137 + ROW**2 % 13 / 7, ROW % 5, *plugins)
    np.testing.assert_allclose(resumed.history.theta[0], saved, rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "features", "plugins"),
    [
        ("flag", ["x", "flag"], [gp.Polynomial(3), gp.Momentum(0.02)]),
        ("flag_standardised", ["flag", "x"], [gp.Polynomial(2), gp.Standardize(), gp.Adam(0.05)]),
        ("levels", ["x", "town"], [gp.Standardize(), gp.GradientDescent(0.3)]),
    ],
)
def test_format_1_resumes_at_its_own_cost_where_the_columns_have_changed(
    tmp_path, name, features, plugins
):
    file = Path(__file__).with_name("checkpoints-with-other-columns-format-1.json")
    released, path, row = json.loads(file.read_text())[name], tmp_path / "run.json", np.arange(240)
    path.write_text(json.dumps(released["file"]))
    table = {"x": row % 7 / 4, "flag": row % 5 // 3, "town": [f"t{k % 120}" for k in row]}
    plugins = *plugins, gp.IterationCap(60), gp.Checkpoint(path)
    resumed = run(table | {"y": row**2 % 11 / 8}, "y", *plugins, features=features)
    assert resumed.history.iteration[0] == 4
    assert resumed.history.cost[0] == pytest.approx(released["cost"], rel=1e-12)
    assert resumed.cost < released["cost"]


def changed_columns(gp):
    """Fits whose columns are not those of format 1, as a table's features and the plugins."""
    return {
        "tied knots": (["tied", "x"], [gp.Splines(3), gp.Momentum(0.3)]),
        "tied knots, scaled": (["tied"], [gp.Splines(4, 2), gp.Standardize(), gp.LBFGS()]),
        "two values": (["x", "dose"], [gp.Polynomial(2), gp.Standardize(), gp.LBFGS()]),
        "two values, cubed": (["dose", "town"], [gp.Polynomial(3), gp.Poisson(), gp.Newton()]),
        "scaled flag": (["x", "flag"], [gp.Standardize(), gp.Polynomial(2), gp.Momentum(0.1)]),
        "classes": (["dose", "x"], [gp.Polynomial(2), gp.Multinomial(), gp.LBFGS()]),
        "map of no column": (["town"], [gp.Splines(), gp.GradientDescent(0.5)]),
    }


def changed_table():
    row = np.arange(240)
    table = {"x": row % 7 / 4, "flag": row % 5 // 3, "dose": 2 + row % 9 // 5 * 3}
    table |= {"tied": (row % 4 == 0) * row / 100, "town": [f"t{k % 13 % 3}" for k in row]}
    return table | {"y": row**2 % 11 % 3 + 0.0}


@pytest.mark.parametrize("name", changed_columns(gp))
def test_format_1_resumes_at_the_nearest_fitted_values_and_reaches_the_optimum(tmp_path, name):
    file = Path(__file__).with_name("checkpoints-with-changed-maps-format-1.json")
    released, path = json.loads(file.read_text())[name], tmp_path / "run.json"
    path.write_text(json.dumps(released["file"]))
    features, plugins = changed_columns(gp)[name]
    resumed = run(changed_table(), "y", *plugins, gp.Checkpoint(path), features=features)
    assert resumed.history.iteration[0] == released["file"]["iteration"] > 0
    a = np.column_stack([np.ones(240), resumed.problem.rows.sample(240).x])
    nearest = a @ np.linalg.lstsq(a, released["z"])[0]
    np.testing.assert_allclose(a @ resumed.history.theta[0], nearest, atol=1e-7)
    best = run(changed_table(), "y", *plugins[:-1], features=features)
    assert (resumed.status, resumed.cost) == ("converged", pytest.approx(best.cost, rel=1e-10))


def damaged(node):
    """Spoil one value after another, in place."""
    for key, kept in list(node.items()):
        for node[key] in (None, "x", [], {}, -1, [1.0]):
            if node[key] != kept:
                yield
        node[key] = kept
        if isinstance(kept, dict) and key != "retuned_cost":
            yield from damaged(kept)


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_checkpoint_is_refused(tmp_path, version):
    path, x = tmp_path / "checkpoint.json", np.arange(9.0)
    shutil.copy(Path(__file__).with_name("checkpoint-format-1.json"), path)
    plugins = gp.Adam(), gp.IterationCap(12), gp.Checkpoint(path)
    if version == 2:
        run(x, x**2, *plugins)
    document = json.loads(path.read_text())
    for _ in damaged(document):
        path.write_text(json.dumps(document))
        with pytest.raises(gradfit.InputError, match="checkpoint"):
            run(x, x**2, *plugins)


class Remembers:
    def __init__(self, where):
        self.where, self.velocity, self.rate = where, 0.0, lambda: 0.1

    @gradfit.hookimpl
    def on_start(self, problem):
        return {"velocity": 0.0, "problem": problem}

    @gradfit.hookimpl
    def take_step(self, state, run):
        memory = {"run": run, "self": vars(self), "nowhere": dict(run)}[self.where]
        memory["velocity"] = 0.9 * memory["velocity"] + state.gradient
        return state.theta - self.rate() * memory["velocity"]


def test_a_rule_is_refused_only_if_it_has_memory_that_it_does_not_save(tmp_path):
    for where in ("run", "self"):
        with pytest.raises(gradfit.InputError, match=r"Remembers remembers.*save_run"):
            run(X, Y, Remembers(where), gp.Checkpoint(tmp_path / where))
    for steps in (5, 9):
        resumed = run(X, Y, Remembers("nowhere"), gp.Steps(steps), gp.Checkpoint(tmp_path / "c"))
    np.testing.assert_array_equal(resumed.theta, run(X, Y, Remembers("nowhere"), gp.Steps(9)).theta)


class CountsOnItself:
    taken = 0

    @gradfit.hookimpl
    def save_run(self):
        return {}

    @gradfit.hookimpl
    def take_step(self, state):
        self.taken += 1
        return state.theta - 0.1 / self.taken * state.gradient


class SavesNothing(gp.Momentum):
    @gradfit.hookimpl
    def save_run(self):
        return {}


class IgnoresSaved(gp.Momentum):
    @gradfit.hookimpl
    def on_start(self):
        return {}


@pytest.mark.parametrize("rule", [CountsOnItself, SavesNothing, IgnoresSaved])
def test_a_rule_that_saves_or_restores_too_little_is_refused(tmp_path, rule):
    with pytest.raises(gradfit.InputError, match="a checkpoint would lose"):
        run(X, Y, rule(), gp.Steps(3), gp.Checkpoint(tmp_path / "c"))


def test_the_hash_of_the_data_is_the_same_for_codes_as_for_their_indicators():
    def hashed(matrix):
        return _hash_nonzero_cells(gradfit.Block(matrix, np.ones(4), None, None, range(4)))

    codes = np.array([0, 2, 1, 2])
    assert hashed(Coded(codes, 2)) == hashed(Dense(np.eye(3)[codes, 1:]))
    assert hashed(Coded(codes, 2)) == hashed(Sparse(np.eye(3)[codes, 1:]))
    assert hashed(Coded(codes, 2)) != hashed(Coded(codes[::-1], 2))


def test_other_data_plugins_and_files_are_refused_and_left_alone(tmp_path):
    path = tmp_path / "run.json"
    run(X, Y, gp.Adam(), gp.IterationCap(5), gp.Checkpoint(path))
    saved = path.read_text()
    changed = X.copy()
    changed[150, 2] += 1e-12
    for text, x, rule, message in [
        (saved, changed, gp.Adam(), "other data"),
        (saved, X, gp.Adam(0.5), "other plugins"),
        (json.dumps(json.loads(saved) | {"version": 3}), X, gp.Adam(), "newer gradfit"),
        ("x,y\n1,2\n", X, gp.Adam(), "not a readable checkpoint"),
    ]:
        path.write_text(text)
        with pytest.raises(gradfit.InputError, match=message):
            run(x, Y, rule, gp.Checkpoint(path))
        assert path.read_text() == text
    path.write_text(saved)
    for other in (gp.Batches(9), gp.WarmUp(3)):
        with pytest.raises(gradfit.InputError, match="other plugins"):
            run(X, Y, gp.Adam(), other, gp.Checkpoint(path))


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    run(X, Y, gp.ProgressBar())
    shown = capsys.readouterr()
    assert shown.out == ""
    assert "iteration" in shown.err if terminal else shown.err == ""


def test_a_checkpoint_tells_a_weight_from_an_offset(tmp_path):
    plugins = gp.GradientDescent(0.1), gp.Steps(3), gp.Checkpoint(tmp_path / "run.json")
    column = np.linspace(0.5, 1.5, len(Y))
    run(X, Y, *plugins, sample_weight=column)
    with pytest.raises(gradfit.InputError, match="data"):
        run(X, Y, *plugins, offset=column)


def test_leaving_a_loop_over_steps_saves_the_checkpoint(tmp_path):
    plugins = [gp.GradientDescent(0.1), gp.Steps(20), gp.Checkpoint(tmp_path / "run.json", 1000)]
    for step in gradfit.steps(X, Y, plugins=plugins):
        if step.iteration == 7:
            break
    assert run(X, Y, *plugins).history.iteration[0] == 7


def test_a_loop_that_is_closed_late_leaves_a_later_checkpoint_alone(tmp_path):
    plugins = [gp.GradientDescent(0.1), gp.Checkpoint(tmp_path / "run.json", 1000)]
    walk = gradfit.steps(X, Y, plugins=[*plugins, gp.Steps(20)])
    next(step for step in walk if step.iteration == 5)
    run(X, Y, *plugins, gp.Steps(15))
    walk.close()
    assert run(X, Y, *plugins, gp.Steps(20)).history.iteration[0] == 15


def test_a_checkpoint_that_was_copied_back_is_still_saved_on_leaving(tmp_path):
    plugins = [gp.GradientDescent(0.1), gp.Checkpoint(path := tmp_path / "run.json", 1000)]
    walk = gradfit.steps(X, Y, plugins=[*plugins, gp.Steps(20)])
    next(step for step in walk if step.iteration == 5)
    (tmp_path / "copy").write_bytes(path.read_bytes())
    (tmp_path / "copy").replace(path)
    walk.close()
    assert run(X, Y, *plugins, gp.Steps(20)).history.iteration[0] == 5


@pytest.mark.parametrize("picture", [gp.CostHistoryPlot(), gp.DescentAnimation(frames=3)])
def test_rerunning_a_finished_fit_keeps_its_pictures_of_the_descent(tmp_path, picture):
    def fit(steps):
        plugins = [gp.GradientDescent(0.1), gp.Steps(steps), gp.Checkpoint(), picture]
        result = gradfit.fit([1, 2, 3], [2, 3, 5], plugins=plugins, output=tmp_path)
        return result.notes[-1:], (tmp_path / picture.default_file).read_bytes()

    first, (notes, again) = fit(5)[1], fit(5)
    assert again == first
    assert "left as it is" in notes[0]
    assert fit(9)[1] != first


def test_a_formula_with_other_spaces_resumes(tmp_path):
    def fit(formula, steps):
        plugins = [gp.GradientDescent(0.1), gp.Steps(steps), gp.Checkpoint()]
        data = {"x": [1, 2, 3, 4], "y": [2, 3, 5, 4]}
        return gradfit.fit(data, formula=formula, plugins=plugins, output=tmp_path)

    fit("y ~ x + log(x)", 3)
    assert fit("y~x+log( x )", 5).history.iteration[0] == 3
    with pytest.raises(gradfit.InputError, match="made with other"):
        fit("y ~ x + sqrt(x)", 7)


def test_each_fit_of_a_path_has_its_own_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"penalties": [gp.Lasso(0.1), gp.Lasso(0.01)], "plugins": [gp.Checkpoint("c.json")]}
    path, again = (gradfit.fit_path(X, Y, **options) for _ in range(2))
    assert [fit.files for fit in path] == [[Path(f"penalty-{n}/c.json")] for n in (1, 2)]
    assert all("Resumed" in fit.notes[-1] for fit in again)
