"""What a target's values make of it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gradfit
from gradfit import InputError
from gradfit_plugins import Logistic, Multinomial, SquaredError

RNG = np.random.default_rng(1)
X = RNG.normal(size=60)
EVENT = (X + RNG.logistic(size=60) > 0).astype(int)
THETA = sm.Logit(EVENT, sm.add_constant(X)).fit(disp=0).params


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (EVENT, (0, 1)),
        (EVENT * 1.0, (0, 1)),
        (EVENT == 1, (False, True)),
        (pd.Series(EVENT == 1, dtype="boolean"), (False, True)),
        (np.where(EVENT, "sick", "healthy"), ("healthy", "sick")),
        (np.where(EVENT, "ja", "nein"), ("nein", "ja")),
        (np.where(EVENT, "10", "9"), ("9", "10")),
        (np.where(EVENT, ["Yes", "Yes", " YES"] * 20, "no"), ("no", "Yes")),
        (pd.Categorical(EVENT * 7 + 3), (3, 10)),
    ],
)
def test_two_labels_get_logistic_with_the_last_as_positive(y, classes):
    result = gradfit.fit(X, y)
    assert (result.cost_name, repr(result.classes)) == ("logistic", repr(classes))
    assert_allclose(result.theta, THETA, rtol=1e-7)
    assert result.predict([-50, 50]).tolist() == list(classes)
    assert result.notes


@pytest.mark.parametrize("labels", [(1, 2), (2, 4), (-1, 1), (0, 2.5)])
def test_two_other_numbers_are_classes_only_under_a_binary_cost(labels):
    y = np.take(labels, EVENT)
    assert gradfit.fit(X, y).cost_name == "squared_error"
    result = gradfit.fit(X, y, plugins=[Logistic()])
    assert_allclose(result.theta, THETA, rtol=1e-7)
    assert result.classes == labels
    assert f"{labels[1]} is the positive class" in result.notes[0]


@pytest.mark.parametrize("y", [RNG.random(60), 0.2 + 0.6 * EVENT])
def test_proportions_have_no_classes_and_predict_a_probability(y):
    result = gradfit.fit(X, y, plugins=[Logistic()])
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13)
    assert result.classes is None
    assert_allclose(result.predict(X), expected.fittedvalues, rtol=1e-7)


def test_a_third_value_is_noticed_however_late_it_comes():
    assert gradfit.fit(X, np.r_[EVENT[:-1], 0.5]).cost_name == "squared_error"
    with pytest.raises(InputError, match="'y' is 2 in row 59"):
        gradfit.fit(X, np.r_[EVENT[:-1], 2], plugins=[Logistic()])


@pytest.mark.parametrize("y", [np.r_[EVENT, 7], np.array([*np.where(EVENT, "b", "a"), "c"])])
def test_a_row_of_zero_weight_has_no_say_in_the_cost_or_the_classes(y):
    result = gradfit.fit(np.r_[X, 0], y, sample_weight=np.r_[np.ones(60), 0])
    assert len(result.classes) == 2
    assert_allclose(result.theta, THETA, rtol=1e-7)


def test_more_labels_get_multinomial():
    group = RNG.integers(0, 3, 60)
    expected = sm.MNLogit(group, sm.add_constant(X)).fit(disp=0).params
    numbers = np.take([2, 10, 30], group)
    for result, classes in [
        (gradfit.fit(X, np.take(["a", "b", "c"], group)), ("a", "b", "c")),
        (gradfit.fit(X, numbers, plugins=[Multinomial()]), (2, 10, 30)),
        (gradfit.fit({"x": X, "g": numbers}, "g", categorical="g"), (2, 10, 30)),
    ]:
        assert result.classes == classes
        assert_allclose(result.theta[:, 1:], expected, rtol=1e-6)


@pytest.mark.parametrize("y", [EVENT == 1, np.where(EVENT, "yes", "no"), EVENT.astype(str)])
def test_a_numeric_cost_sees_two_labels_as_0_and_1(y):
    result = gradfit.fit(X, y, plugins=[SquaredError()])
    assert result.classes is None
    assert_allclose(result.theta, np.polyfit(X, EVENT, 1)[::-1])
    with pytest.raises(InputError, match="not classes"):
        result.predict_proba(X)


@pytest.mark.parametrize(
    ("y", "plugins", "message"),
    [
        (["a"] * 60, [], "'a' in every row"),
        (["a", "b", "c"] * 20, [Logistic()], "3 labels"),
        (["a", "b", "c"] * 20, [SquaredError()], "takes numbers"),
        ([f"name {k}x" for k in range(60)], [], "60 different labels"),
        (["a", None, "b"] * 20, [], "'y' is missing in row 1"),
        (np.r_[np.inf, EVENT[1:]], [Multinomial()], "'y' is inf in row 0"),
    ],
)
def test_targets_that_cannot_be_fitted(y, plugins, message):
    with pytest.raises(InputError, match=message):
        gradfit.fit(X, y, plugins=plugins)
