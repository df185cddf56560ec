"""Textbook descent against the loop that a tutorial would write, and a user's own rule."""

import warnings

import numpy as np

import gradfit
import gradfit_plugins as gp
from benchmarks import reference, workloads
from benchmarks.definitions import Contender, Race
from benchmarks.reference import RATE, STEPS
from benchmarks.workloads import Data


class OwnDescent:
    @gradfit.hookimpl
    def take_step(self, state):
        return state.theta - RATE * state.gradient


def steps(rule: object) -> Contender:
    def fit(data: Data, tolerance: float) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=gradfit.ConvergenceWarning):
            result = gradfit.fit(data.x, data.y, plugins=[rule, gp.IterationCap(STEPS)])
        assert result.iterations == STEPS
        return result.theta

    return Contender(fit, tolerant=False)


def quadratic(data: Data, tolerance: float) -> np.ndarray:
    plugins = [gp.Polynomial(2), gp.GradientDescent(0.1), gp.GradientThreshold(1e-5)]
    return gradfit.fit(data.x[:, 0], data.y, initial_theta=[1, 1, 1], plugins=plugins).theta


def _steps(title: str, floor: float, rows: int, contender: Contender, rivals: dict) -> Race:
    title = f"{STEPS:,} {title}, {rows:,} × 3, standard normal"
    data = (workloads.tall, "squared_error", rows, 3, False)
    return Race(title, floor, data, (reference.steps_by_hand,), contender, rivals)


BUILT_IN, OWN = steps(gp.GradientDescent(RATE)), steps(OwnDescent())
BY_HAND = {"a numpy loop": Contender(reference.steps_by_hand, tolerant=False)}
RULE = {"the built-in rule": BUILT_IN}
RACES = {
    "textbook": _steps("textbook steps", 50, 1_000_000, BUILT_IN, BY_HAND),
    "own-rule": _steps("steps of a user's rule", 1 / 2, 1_000_000, OWN, RULE),
    "own-rule-small": _steps("steps of a user's rule", 1 / 2, 100, OWN, RULE),
    "quadratic-fit": Race(
        "the quadratic-fit experiment",
        1 / 2,
        (workloads.quadratic,),
        (reference.quadratic_by_hand,),
        Contender(quadratic),
        {"a numpy loop": Contender(reference.quadratic_by_hand, tolerant=False)},
    ),
}
