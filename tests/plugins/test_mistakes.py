"""A newcomer's mistakes in a hook are named, and never change a result unseen."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gradfit
from gradfit.tables import Batch, Source, read_table

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = X @ [1, 2, 0] + RNG.normal(size=40)
COST = {"pointwise_cost": lambda self, z, y: ((z - y) ** 2 / 2, z - y)}
MAP = {"map_features": lambda self, x: x**2}


def plugin(**hooks):
    return type("Mine", (), {name: gradfit.hookimpl(hook) for name, hook in hooks.items()})()


@pytest.mark.parametrize(
    ("hook", "mistake", "others"),
    [
        ("pointwise_cost", lambda self, *, z, y: (z, y), {}),
        ("inverse_link", lambda self, z: None, COST),
        ("cost_traits", lambda self: {"target": "binary"}, COST),
        ("rule_traits", lambda self: gradfit.RuleTraits, {"take_step": lambda self, state: None}),
        ("stop_traits", lambda self: True, {"should_stop": lambda self, state: None}),
        ("pointwise_deviance", lambda self, z, y: ((z - y) ** 2).mean(), COST),
        ("invalid_targets", lambda self, y: (y < 0).any(), COST),
        ("choose_features", lambda self: [False, True, True], MAP),
        ("choose_features", lambda self: ["x1"], MAP),
        ("smooth_penalty", lambda self, theta: theta @ theta, {}),
        ("smooth_penalty", lambda self, theta: (theta**2, 2 * theta), {}),
        ("absolute_penalty", lambda self, spread: -spread, {}),
        ("absolute_penalty", lambda self: None, {}),
        ("penalised_columns", lambda self: [0], {"absolute_penalty": lambda self: 1.0}),
    ],
)
def test_a_wrong_answer_names_its_hook(hook, mistake, others):
    with pytest.raises(gradfit.InputError, match=f"Mine.{hook} must"):
        gradfit.fit(X, Y, plugins=[plugin(**others, **{hook: mistake})])


@pytest.mark.parametrize(
    "answer",
    [pa.table({"a": [1]}), Source(["a"], Batch([pa.array([1])])), Source(["a"], [Batch([[1]])])],
)
def test_a_reader_must_give_batches_of_arrow_arrays(tmp_path, answer):
    (path := tmp_path / "a.csv").write_text("a\n1\n2\n")
    with pytest.raises(gradfit.InputError, match="must"):
        read_table(path, plugins=[plugin(read_file=lambda self: answer)])


def test_negative_variances_are_no_errors_of_zero():
    kind = plugin(gradient_variance=lambda self: -np.eye(4))
    assert gradfit.fit(X, Y).summary(errors=kind).standard_errors is None


def test_masked_features_are_missing():
    with pytest.raises(gradfit.InputError, match="not finite"):
        gradfit.fit(X, Y, plugins=[plugin(map_features=lambda self, x: np.ma.log(x))])


def test_a_map_that_keeps_its_own_state_can_be_used_again():
    hinge = plugin(
        learn_features=lambda self, rows: setattr(self, "mean", rows.moments.mean),
        map_features=lambda self, x: np.maximum(x - self.mean, 0),
    )
    first = gradfit.fit(X, Y, plugins=[hinge])
    gradfit.fit(X + 3, Y, plugins=[hinge])
    expected = first.theta[0] + np.maximum(X - X.mean(axis=0), 0) @ first.theta[1:]
    assert_allclose(first.predict(X), expected)


def test_a_sparse_flag_that_is_stored_twice_is_still_1():
    flags = sparse.csr_array(([True] * 3, [0, 0, 0], [0, 2, 3, 3, 3]), shape=(4, 1))
    assert_allclose(gradfit.fit(flags, [3, 5, 0, 2]).theta, [1, 3])
