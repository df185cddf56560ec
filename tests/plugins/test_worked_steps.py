import numpy as np
import pytest

import gradfit
import gradfit_plugins as gp
from oracles import run, sample


def lines(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_the_arithmetic_is_the_blackboards(capsys):
    plugins = [gp.GradientDescent(0.1), gp.Steps(5), gp.WorkedSteps(2)]
    gradfit.fit({"hours": [1, 2, 3], "mark": [2, 3, 7]}, "mark", plugins=plugins)
    shown = lines(capsys)
    assert [line for line in shown if line.startswith("Step")] == [
        "Step 1, from θ = (0, 0)",
        "Step 2, from θ = (0.4, 0.966667)",
    ]
    assert {
        "row hours y prediction loss error error × hours",
        "3 3 7 0 24.5 -7 -21",
        "mean 10.3333 -4 -9.66667",
        "intercept 0 − 0.1 × -4 = 0.4",
        "hours 0 − 0.1 × -9.66667 = 0.966667",
    } <= set(shown)


def test_another_rules_step_is_not_passed_off_as_plain_descent(capsys):
    run([1, 2, 3], [2, 3, 7], gp.Adam(0.1), gp.Steps(1), gp.WorkedSteps(), fit_intercept=False)
    assert "x -9.66667 0 + 0.1 = 0.1" in lines(capsys)


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_a_large_fit_is_cut_to_a_screen(capsys, kind):
    x, y = sample(kind, rows=500, columns=30)
    cost = gp.Logistic() if kind == "binary" else gp.Multinomial()
    run(x, y, cost, gp.GradientDescent(), gp.Ridge(1), gp.Steps(1), gp.WorkedSteps())
    shown = lines(capsys)
    assert len(shown) < 45
    assert any(line.startswith(f"mean of 500 {np.log(len(set(y))):.6g}") for line in shown)


def test_names_stay_text(capsys):
    data = {"[red]a": [1, 2, 4], "b\x1b[2J": [0, 5, 1], "y": [1, 2, 2]}
    run(data, "y", gp.GradientDescent(), gp.Steps(1), gp.WorkedSteps())
    shown = capsys.readouterr().out
    assert "[red]a" in shown
    assert "\x1b" not in shown


def test_a_costs_own_parameters_are_labelled_as_they_enter_theta(capsys):
    plugins = gp.GradientDescent(0.1), gp.Steps(1), gp.WorkedSteps(1)
    run(np.arange(9.0), [0, 1, 0, 2, 1, 0, 2, 9, 2], gp.NegativeBinomial(), *plugins)
    run(np.arange(9.0), [0, 1, 0, 2, 1, 0, 2, 1, 2], gp.Ordinal(), *plugins)
    shown = capsys.readouterr().out
    assert "log(shape / its start)" in shown
    assert "log(gap in cuts / its start)" in shown


def test_both_tables_have_one_gradient_under_bounds(capsys):
    plugins = gp.Bounds(upper=2), gp.GradientDescent(0.1), gp.Steps(1), gp.WorkedSteps(1)
    run({"hours": [1, 2, 3], "mark": [2, 3, 7]}, "mark", *plugins)
    assert "hours 0 − 0.1 × -9.66667 = 0.966667" in lines(capsys)


def test_the_table_and_the_step_share_hubers_threshold(capsys):
    plugins = [gp.Huber(), gp.GradientDescent(0.1), gp.Steps(1), gp.WorkedSteps()]
    gradfit.fit({"hours": [1, 2, 3], "mark": [2, 3, 7]}, "mark", plugins=plugins)
    shown = lines(capsys)
    _, cost, slope, _ = next(line for line in shown if line.startswith("mean")).split()
    assert any(f"× {slope} =" in line for line in shown)
    assert any(line.startswith(f"The cost goes from {cost} ") for line in shown)


def test_a_penalty_and_a_pass_of_batches_are_explained(capsys):
    plugins = [gp.MiniBatch(0.1), gp.Ridge(2, standardize=False), gp.Steps(1), gp.WorkedSteps(1)]
    gradfit.fit([1, 2, 3], [2, 3, 7], plugins=plugins, initial_theta=[0, 3])
    shown = lines(capsys)
    assert "The penalty adds 9 to the cost, and (0, 6) to the gradient." in shown
    assert any("a pass over the batches" in line for line in shown)


def test_classes_are_shown_by_name(capsys):
    plugins = gp.Multinomial(), gp.GradientDescent(), gp.Steps(1), gp.WorkedSteps()
    gradfit.fit({"x": [1, 2, 3], "y": ["fig", "nut", "date"]}, "y", plugins=list(plugins))
    assert {"1 1 fig", "2 2 nut"} <= {line[:7] for line in lines(capsys)}
