"""What a fit's ending and scores mean, in plain words."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.values import Array, Status
from gradfit.fitting.fit import Fit
from gradfit.inference.goodness import has_constant

Tone = Literal["good", "caution", "bad"]


class Expectation(NamedTuple):
    """One check of a fit, in words."""

    what: str
    expected: str
    actual: str
    passed: bool


class Verdict(NamedTuple):
    """`word` is for the table of contents, and `sentence` leads the section."""

    tone: Tone
    word: str
    sentence: str


ENDINGS: dict[Status, tuple[Tone, str]] = {
    "converged": ("good", "The fit converged: this is the best model of its kind for the data."),
    "stopped": ("caution", "The fit was stopped, so this may not be the best model."),
    "capped": ("caution", "The fit ran out of steps before it was done. Do not rely on it."),
    "diverged": ("bad", "The fit diverged: its errors never settled, so it has no answer to give."),
    "unbounded": ("bad", "No best fit exists: some coefficients would grow without limit."),
}


def of_fit(status: Status) -> Verdict:
    tone, sentence = ENDINGS[status]
    return Verdict(tone, status, sentence)


def of_expectations(outcomes: list[bool]) -> Verdict | None:
    if not outcomes:
        return None
    failed, count = outcomes.count(False), len(outcomes)
    if count == 1:
        sentence = f"The one expectation {'failed' if failed else 'was met'}."
    elif failed:
        sentence = f"{failed} of the {count} expectations failed."
    else:
        sentence = f"All {count} expectations were met."
    return Verdict("bad", "failed", sentence) if failed else Verdict("good", "passed", sentence)


def predicted_name(fit: Fit) -> str:
    per_trial = fit.dataset.trials and fit.model.cost.traits.target == "number"
    return fit.model.target_name + " per trial" * per_trial


def in_words(scores: Mapping[str, float], fit: Fit) -> str:
    """The one score that a newcomer can read, as a sentence, or nothing."""
    target, shift = predicted_name(fit), fit.model.encoding.shift
    share = scores.get("deviance_explained", scores.get("r_squared", -1))
    if "accuracy" in scores:
        claim = f"predicts {target} correctly for {_percent(scores['accuracy'])} of "
        counted = "the cases that they count" if fit.dataset.counted else "them"
        claim += "their trials" if fit.dataset.trials else counted
        claim += f". Always guessing the commonest class is right for {_percent(_commonest(fit))}"
    elif share >= 0 and fit.problem.smooth:  # R² does not suit quantile regression
        claim = f"accounts for {_percent(share)} of the variation in {target}"
        if shift:
            beyond = "null_deviance" in scores
            claim += f" that its {shift.kind} leaves" if beyond else f", with its {shift.kind}"
        if absorbed := [column.name for column in fit.model.encoding.absorbed]:
            claim += f", counting what the levels of {' and '.join(absorbed)} explain by themselves"
        if not has_constant(fit.problem):
            claim += ". With no intercept, that variation is not measured from the mean, so the "
            claim += "share looks larger"
    else:
        return ""
    return f"On the rows it was fitted to, the model {claim}."


def _commonest(fit: Fit) -> float:
    """The share of the rows' weight that the commonest class has."""
    rows, classes = fit.problem.inputs, len(fit.classes or ())

    def weights(block: Block) -> Array:
        if classes > 2:
            return np.bincount(block.y.astype(np.intp), block.weight, classes).astype(np.float64)
        return np.array([block.total(block.y), block.total(1 - block.y)])

    return float(rows.sweep(weights).max() / rows.total_weight)


def _percent(share: float) -> str:
    return "over 99.9%" if 0.999 < share < 1 else f"{share:.1%}"
