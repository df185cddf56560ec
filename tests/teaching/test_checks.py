"""Functions as students write them, each written apart from the versions that they must match."""

import math

import numpy as np
import pytest

import gradfit
from gradfit import check_cost, check_descent, check_gradient


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def slope(X, y, theta):
    return X.T @ (X @ theta - y) / len(y)


def descending(gradient, count=lambda steps: steps):
    def descend(X, y, theta, rate, steps):
        for _ in range(count(steps)):
            theta = theta - rate * gradient(X, y, theta)
        return theta

    return descend


right = descending(slope)


def with_lists(X, y, theta, rate, steps):
    theta = list(theta)
    for _ in range(steps):
        errors = [sum(t * v for t, v in zip(theta, row, strict=True)) for row in X] - y
        print(errors)
        theta = [t - rate * sum(errors * X[:, j]) / len(X) for j, t in enumerate(theta)]
    return theta


def with_matrices(X, y, theta, rate, steps):
    X, y, theta = np.matrix(X), np.matrix(y).T, np.matrix(theta)
    for _ in range(steps):
        theta = theta - rate / len(X) * (X * theta.T - y).T * X
    return theta, np.zeros(steps)


def indexing_columns(X, y, theta, rate, steps):
    theta = theta.copy()
    for _ in range(steps):
        error = X @ theta - y
        for j in range(len(theta)):
            theta[j, 0] -= rate * np.mean(error[:, 0] * X[:, j])
    return theta


def in_place(X, y, theta, rate, steps):
    for _ in range(steps):
        theta -= rate * slope(X, y, theta)
    return theta


def one_at_a_time(X, y, theta, rate, steps):
    new = theta  # not a copy
    for _ in range(steps):
        for j in range(len(theta)):
            new[j] = theta[j] - rate * np.mean((X @ theta - y) * X[:, j])
    return new


def never_reset(X, y, theta, rate, steps):
    total = 0
    for _ in range(steps):
        for row, target in zip(X, y, strict=True):
            total += (row @ theta - target) * row / len(y)
        theta = theta - rate * total
    return theta


def two_coefficients(X, y, theta, rate, steps):
    a, b = theta
    return right(X, y, np.array([a, b]), rate, steps)


def half_reshaped(X, y, theta, rate, steps):
    return right(X, y, theta.reshape(-1, 1), rate, steps)


def half_reshaped_in_place(X, y, theta, rate, steps):
    return in_place(X, y.reshape(-1, 1), theta.copy(), rate, steps)


def every_pair(reduce, flip):
    def gradient(X, y, theta):
        table = X @ theta - y[:, None] if flip else (X @ theta)[:, None] - y
        return reduce(X.T @ table, axis=1) / len(y)

    return gradient


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "function",
    [
        right,
        with_lists,
        with_matrices,
        indexing_columns,
        lambda X, y, t, r, n: right(X, y.reshape(-1, 1), t.reshape(-1, 1), r, n),
        lambda X, y, t, r, n: (right(X, y, t, r, n), [0.0] * n),
        lambda X, y, t, r, n: ([0.0] * n, right(X, y, t, r, n)),
        lambda X, y, t, r, n: [right(X, y, t, r, k) for k in range(n + 1)],
        lambda X, y, t, r, n: {"steps": n, "theta": right(X, y, t, r, n)},
        lambda X, y, t, r, n: tuple(right(X, y, t, r, n)),
        lambda X, y, t, r, n: in_place(X, y, t.astype("f4"), r, n),
    ],
)
def test_a_right_descent_passes_in_any_style(function, capsys):
    verdict = check_descent(function)
    assert (verdict.passed, verdict.mistake, bool(verdict)) == (True, None, True)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("function", "mistake"),
    [
        (descending(lambda X, y, t: X.T @ (X @ t - y)), "sum for mean"),
        (descending(lambda X, y, t: X.T @ (y - X @ t) / len(y)), "wrong sign"),
        (descending(lambda X, y, t: 2 * slope(X, y, t)), "factor of 2"),
        (descending(lambda X, y, t: X.T @ (X @ t - y) / (2 * len(y))), "factor of 2"),
        (descending(lambda X, y, t: X.T @ (y - X @ t)), "sum for mean and wrong sign"),
        (descending(lambda X, y, t: X.T @ (X @ t - y) / len(t)), "divided by columns"),
        (descending(lambda X, y, t: np.mean(X @ t - y)), "inputs left out"),
        (descending(slope, lambda n: n - 1), "a step too few"),
        (descending(slope, lambda n: n + 1), "a step too many"),
        (descending(slope, lambda n: 1), "only one step"),
        (lambda X, y, t, r, n: t, "no step"),
        (lambda X, y, t, r, n: t - n * r * slope(X, y, t), "stale gradient"),
        (lambda X, y, t, r, n: right(X, y, np.zeros(len(t)), r, n), "start ignored"),
        (one_at_a_time, "one at a time"),
        (never_reset, "gradient not reset"),
        (lambda X, y, t, r, n: right(X, y, t, 1, n), "rate left out"),
        (in_place, "theta changed"),
        (half_reshaped, "broadcasting"),
        (half_reshaped_in_place, "broadcasting"),
        *[
            (descending(every_pair(reduce, flip)), "broadcasting")
            for reduce in (np.sum, np.mean)
            for flip in (False, True)
        ],
        (descending(lambda X, y, t: X.T @ (sigmoid(X @ t) - y) / len(y)), "wrong model"),
        (lambda X, y, t, r, n: in_place(X, y, t, r, n) is None or None, "no return"),
        (lambda X, y, t, r, n: [right(X, y, t, r, n).sum()] * 11, "shape"),
        (lambda X, y, t, r, n: "done", "shape"),
        (two_coefficients, "error"),
        (descending(lambda X, y, t: X * (X @ t - y)), "error"),
        (slope, "error"),
    ],
)
def test_a_wrong_descent_has_its_mistake_named(function, mistake):
    verdict = check_descent(function)
    assert (verdict.passed, verdict.mistake) == (False, mistake)
    assert mistake in str(verdict)


def test_an_unknown_mistake_gets_the_first_step_that_differs():
    verdict = check_descent(descending(slope, lambda n: min(n, 3)))
    assert (verdict.passed, verdict.mistake) == (False, None)
    assert "first differ at step 4" in str(verdict)
    assert not check_descent(lambda X, y, t, r, n: t * np.nan)


def test_a_function_for_one_input_is_shown_the_problem_that_it_fails():
    verdict = check_descent(lambda X, y, t, r, n: tuple(right(X[:, :2], y, t[:2], r, n)))
    assert "should return 3 numbers, but returns an array of shape (2,)" in str(verdict)


def test_an_exception_is_reported_with_its_line():
    line = two_coefficients.__code__.co_firstlineno + 1
    assert f"ValueError at line {line}" in str(check_descent(two_coefficients))


def test_a_course_that_uses_columns_can_say_so():
    assert "columns=True" in str(check_descent(half_reshaped))
    assert check_descent(half_reshaped, columns=True)


def test_logistic_descent_and_gradient():
    def gradient(X, y, theta):
        return X.T @ (sigmoid(X @ theta) - y) / len(y)

    assert check_descent(descending(gradient), "logistic")
    assert check_gradient(lambda *given: (0.5, gradient(*given)), "logistic")
    assert check_gradient(slope)
    assert check_gradient(slope, "logistic").mistake == "wrong model"
    assert check_gradient(lambda *given: -gradient(*given), "logistic").mistake == "wrong sign"


def log_loss(log=np.log, tiny=0.0):
    def cost(X, y, theta):
        h = sigmoid(X @ theta)
        return -np.mean(y * log(h + tiny) + (1 - y) * log(1 - h + tiny))

    return cost


@pytest.mark.parametrize(
    ("function", "model", "mistake"),
    [
        (lambda X, y, t: np.sum((X @ t - y) ** 2) / (2 * len(y)), "linear", None),
        (lambda X, y, t: np.mean((X @ t - y) ** 2), "linear", "factor of 2"),
        (lambda X, y, t: 1 / 2 * len(y) * np.sum((X @ t - y) ** 2), "linear", "times m"),
        (lambda X, y, t: np.sum((X @ t - y) ** 2) / 2, "linear", "sum for mean"),
        (lambda X, y, t: np.sum(X @ t - y) ** 2 / (2 * len(y)), "linear", "squared after adding"),
        (lambda X, y, t: np.mean(X @ t - y) / 2, "linear", "not squared"),
        (lambda X, y, t: np.mean(abs(X @ t - y)) / 2, "linear", "absolute error"),
        (lambda X, y, t: np.mean((X @ t - y) ** 2) / (2 * len(y)), "linear", "divided twice"),
        (lambda X, y, t: np.mean((X @ t - y[:, None]) ** 2) / 2, "linear", "broadcasting"),
        (lambda X, y, t: (X @ t - y) ** 2 / 2, "linear", "shape"),
        (log_loss(), "logistic", None),
        (log_loss(tiny=1e-5), "logistic", None),
        (log_loss(np.log10), "logistic", "wrong logarithm"),
        (lambda *given: -log_loss()(*given), "logistic", "wrong sign"),
        (lambda X, y, t: np.mean((sigmoid(X @ t) - y) ** 2) / 2, "logistic", "squared error"),
        (lambda X, y, t: -np.mean(y * np.log(sigmoid(X @ t))), "logistic", "half the log loss"),
        (lambda X, y, t: log_loss()(X, y, -t), "logistic", "sigmoid reversed"),
        (log_loss(math.log), "logistic", "error"),
    ],
)
def test_costs(function, model, mistake):
    verdict = check_cost(function, model)
    assert (verdict.passed, verdict.mistake) == (mistake is None, mistake)


def test_a_mistaken_call_is_refused():
    with pytest.raises(gradfit.InputError, match="function itself"):
        check_descent(np.zeros(2))
    with pytest.raises(gradfit.InputError, match="'linear' or 'logistic'"):
        check_descent(right, "poisson")


@pytest.mark.parametrize(
    "form", [np.array, lambda path: (path, [0.0] * len(path)), lambda p: (p[-1][0], p[-1][1:])]
)
def test_other_forms_of_a_right_answer_pass(form):
    def descend(x, y, theta, rate, steps):
        path = [theta]
        for _ in range(steps):
            path.append(path[-1] - rate * x.T @ (x @ path[-1] - y) / len(y))
        return form(path)

    assert check_descent(descend)


def test_an_old_sum_that_is_divided_again_is_named():
    def descend(x, y, theta, rate, steps):
        total = 0
        for _ in range(steps):
            total = (total + x.T @ (x @ theta - y)) / len(y)
            theta = theta - rate * total
        return theta

    assert check_descent(descend).mistake == "gradient not reset"


@pytest.mark.parametrize("parts", [lambda t: (t[1:], t[0]), lambda t: (t[0], t[1:], [1.0] * 9)])
def test_a_bias_may_be_returned_on_either_side_of_its_weights(parts):
    assert check_descent(lambda *given: parts(descending(slope)(*given)))


def test_dividing_by_one_row_too_few_is_not_taken_for_other_mistakes():
    verdict = check_gradient(lambda X, y, theta: X.T @ (X @ theta - y) / (len(y) - 1))
    assert (verdict.passed, verdict.mistake) == (False, None)


def test_a_gradient_may_follow_its_cost():
    def propagate(X, y, theta):
        error = X @ theta - y
        return np.mean(error**2) / 2, X[:, 1:].T @ error / len(y), error.mean()

    assert gradfit.check_gradient(propagate)
