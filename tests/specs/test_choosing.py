"""A spec's `choose`, against `cross_validate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit
from gradfit.specs import load_spec, run_spec

X, NOISE = np.random.default_rng(0).normal(size=(2, 80))
FRAME = pd.DataFrame({"x": X, "y": X + X**2 / 2 + NOISE})


def run(folder, keys):
    FRAME.to_csv(folder / "rows.csv", index=False)
    (folder / "spec.yaml").write_text("version: 2\ndata: {file: rows.csv}\n" + keys)
    return run_spec(load_spec(folder / "spec.yaml"), folder).runs


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ("", {}),
        ("cv: 4\nseed: 3", {"folds": 4, "seed": 3}),
        ("split: forward", {"split": "forward"}),
    ],
)
def test_it_chooses_as_cross_validate_does(tmp_path, keys, options):
    thetas = []
    for rule in ("lowest", "one_se"):
        (own,) = run(tmp_path, f"choose: {{degree: [1, 2, 5], lasso: auto, rule: {rule}}}\n{keys}")
        found = gradfit.cross_validate(
            FRAME, "y", degree=[1, 2, 5], lasso="auto", rule=rule, **options
        )
        assert own.held_out == pytest.approx(found.scores)
        assert_allclose(own.result.theta, gradfit.fit(FRAME, "y", plugins=found.plugins).theta)
        thetas.append(own.result.theta.tolist())
    assert thetas[0] != thetas[1]


def test_each_run_of_a_sweep_chooses(tmp_path):
    runs = run(tmp_path, "choose: {degree: [1, 2]}\nsweep: {seed: [1, 2]}")
    assert all("degree" in own.notes[0] for own in runs)
    assert [own.result.names for own in runs] == [["intercept", "x", "x^2"]] * 2


def test_held_out_scores_can_be_expected(tmp_path):
    (own,) = run(tmp_path, "choose: {degree: [1, 2]}\nexpect: {held_out: {rmse: [0.7, 1.3]}}")
    assert own.checks
    assert own.passed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("choose: {rule: one_se}", "Give degree, ridge or lasso"),
        ("choose: {ridge: often}", "ridge"),
        ("choose: {ridge: auto, rule: best}", "one_se"),
        ("choose: {degree: [1, 2]}\nplugins: [polynomial]", "leave polynomial out"),
    ],
)
def test_mistakes(tmp_path, keys, message):
    with pytest.raises(gradfit.InputError, match=message):
        run(tmp_path, keys)


def test_a_sweep_of_quantile_fits_is_compared_by_their_loss(tmp_path):
    plugins = "plugins: [quantile: {quantile: 0.9}, ridge: {strength: 1}]\n"
    for own in run(tmp_path, plugins + "cv: 3\nsweep: {ridge.strength: [0.01, 1]}"):
        residual = FRAME.y - own.result.predict(FRAME)
        pinball = np.maximum(0.9 * residual, -0.1 * residual).mean()
        assert_allclose(own.errors, [pinball, own.held_out["mean_loss"]])


@pytest.mark.parametrize("other", ["squared_error", "quantile"])
def test_a_sweep_does_not_compare_scores_of_different_kinds(tmp_path, other):
    sweep = "cv: 3\nsweep: {plugin: [quantile: {quantile: 0.9}, " + other + "]}"
    for own in run(tmp_path, sweep):
        assert own.errors == (None, None)
        assert "share no score" in " ".join(own.notes)


def test_a_choice_says_that_its_folds_have_their_own_start(tmp_path):
    keys = "plugins: [gradient_descent, steps: {n: 2}]\ninitial_theta: [1, 1]\n"
    (own,) = run(tmp_path, keys + "choose: {ridge: [0.1, 1]}")
    assert "do not start at initial_theta" in " ".join(own.notes)
