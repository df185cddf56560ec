"""The textbook's cost, gradient and descent, and the wrong versions that students write."""

from typing import NamedTuple

import numpy as np

from gradfit.core.values import Array

_ANY, _SLOPES = "cost gradient descent", "gradient descent"


class Mistake(NamedTuple):
    """Which kinds of function can make a mistake, and what to tell the student."""

    kinds: str
    advice: str
    forms: tuple[float, ...] = (1,)  # numbers that tell apart the ways of making it


MISTAKES = {
    "sum for mean": Mistake(_ANY, "It adds up the rows but does not divide by their number, m."),
    "wrong sign": Mistake(
        _ANY,
        "The sign is reversed. The error is prediction minus y, a step subtracts the gradient, "
        "and the logistic cost is minus the mean of the logarithms.",
    ),
    "factor of 2": Mistake(
        _ANY,
        "It is out by a factor of 2. The linear cost is half the mean squared error, so that the "
        "2 from differentiating cancels. No gradient, and no logistic cost, has a 2 or a half.",
        (2, 0.5),
    ),
    "one at a time": Mistake(
        "descent",
        "It updates the coefficients one at a time, so later ones see the new values of earlier "
        "ones. Work out the whole gradient first, then change them all together.",
    ),
    "a step too few": Mistake("descent", "It takes one step too few. Loop over range(steps)."),
    "a step too many": Mistake("descent", "It takes one step too many. Loop over range(steps)."),
    "only one step": Mistake(
        "descent",
        "It takes one step, however many are asked for. Update theta itself inside the loop, and "
        "return after it.",
    ),
    "no step": Mistake("descent", "It returns theta as it was given. Assign each step to theta."),
    "stale gradient": Mistake(
        "descent", "Every step uses the first gradient. Work it out again inside the loop."
    ),
    "start ignored": Mistake("descent", "It starts from zeros, and not from the theta given."),
    "broadcasting": Mistake(
        _ANY,
        "A column of shape (m, 1) meets a flat array of shape (m,), and numpy makes an m by m "
        "table of every prediction against every y. Give both the same shape, with .ravel().",
        (0, 1, 2, 3),
    ),
    "divided by columns": Mistake(_ANY, "It divides by the number of columns, and not of rows."),
    "times m": Mistake(_ANY, "It multiplies by m. Python reads 1/2*m as m/2: write 1/(2*m)."),
    "wrong model": Mistake(
        _ANY,
        "Linear regression predicts X @ theta, and logistic regression the sigmoid of that. This "
        'does the other one. To check logistic regression, pass model="logistic".',
    ),
    "inputs left out": Mistake(_SLOPES, "Each row's error must be multiplied by that row of X."),
    "divided twice": Mistake(_ANY, "It divides by m twice. A mean has divided by it already."),
    "not squared": Mistake("cost", "It does not square the errors, so they cancel each other."),
    "absolute error": Mistake("cost", "It takes the errors' absolute values. Square them instead."),
    "squared after adding": Mistake("cost", "It squares the errors' sum. Square each one first."),
    "squared error": Mistake("cost", "Logistic regression's cost is the log loss, not a square."),
    "wrong logarithm": Mistake("cost", "It takes logarithms to base 10 or 2. Use np.log.", (10, 2)),
    "half the log loss": Mistake("cost", "It leaves out the term (1 - y) * log(1 - prediction)."),
    "sigmoid reversed": Mistake(
        _ANY,
        "The sigmoid is 1 / (1 + exp(-z)), with a minus sign. If yours is, check that y and 1 - y "
        "have not changed places.",
    ),
    "rate left out": Mistake("descent", "Multiply the gradient by the learning rate."),
    "gradient not reset": Mistake(
        "descent", "Start the gradient's sum from zero at every step.", (0, 1)
    ),
}


class Version(NamedTuple):
    """The textbook's arithmetic with some mistakes, each given with its form."""

    logistic: bool
    made: dict[str, float]

    def cost(self, x: Array, y: Array, theta: Array) -> Array:
        predicted = self._predicted(x, theta)
        if "broadcasting" in self.made:
            predicted = predicted[:, None]
        error = predicted - y
        if self._sigmoid and "squared error" not in self.made:
            loss = -y * np.log(predicted)
            loss -= (1 - y) * np.log(1 - predicted) * ("half the log loss" not in self.made)
            loss /= np.log(self.made.get("wrong logarithm", np.e))
        elif "absolute error" in self.made:
            loss = np.abs(error) / 2
        elif "squared after adding" in self.made:
            loss = error * error.sum() / 2
        else:
            loss = error / 2 if "not squared" in self.made else error**2 / 2
        return np.atleast_1d(loss.mean() * self._factor(x))

    def gradient(self, x: Array, y: Array, theta: Array) -> Array:
        predicted = self._predicted(x, theta)
        error = predicted - y
        if "broadcasting" in self.made:
            error = (predicted[:, None] - y).mean(axis=int(self.made["broadcasting"]) % 2)
        inputs = np.ones_like(x) if "inputs left out" in self.made else x
        return np.asarray(inputs.T @ error / len(y) * self._factor(x))

    def descent(self, x: Array, y: Array, theta: Array, rate: float, steps: int) -> Array:
        made, first = self.made, self.gradient(x, y, theta)
        theta = theta * ("start ignored" not in made)
        steps += ("a step too many" in made) - ("a step too few" in made)
        steps = 0 if "no step" in made else 1 if "only one step" in made else steps
        rate, together = 1 if "rate left out" in made else rate, np.arange(len(theta))
        total, form = np.zeros(len(theta)), made.get("gradient not reset")
        carried = 0 if form is None else len(y) ** -form  # the old sum may be divided by m again
        for _ in range(steps):
            for moved in together if "one at a time" in made else [together]:
                gradient = first if "stale gradient" in made else self.gradient(x, y, theta)
                total[moved] = gradient[moved] + total[moved] * carried
                theta[moved] -= rate * total[moved]
        return theta

    @property
    def _sigmoid(self) -> bool:
        return self.logistic != ("wrong model" in self.made)

    def _predicted(self, x: Array, theta: Array) -> Array:
        z, sign = x @ theta, 1 if "sigmoid reversed" in self.made else -1
        return np.asarray(1 / (1 + np.exp(sign * z)) if self._sigmoid else z)

    def _factor(self, x: Array) -> float:
        rows, columns = x.shape
        factors = {
            "sum for mean": rows,
            "wrong sign": -1,
            "factor of 2": self.made.get("factor of 2"),
            "divided by columns": rows / columns,
            "times m": rows**2,
            "divided twice": 1 / rows,
            # The m by m table is averaged in forms 0 and 1. The others add along one side.
            "broadcasting": rows if self.made.get("broadcasting", 0) > 1 else 1,
        }
        return float(np.prod([factors.get(name, 1) for name in self.made]))
