"""The report's opening: which inputs matter and by how much, in the target's own terms."""

import math
import re
from typing import NamedTuple

import numpy as np

from gradfit import registry
from gradfit.api.result import Result
from gradfit.core.plugin import Plugin
from gradfit.display import first_few
from gradfit.fitting.links import Link, link_of, quantile_of
from gradfit.inference import Summary
from gradfit.report.coefficients import column_moments, influence
from gradfit.report.verdict import predicted_name

MOST_FINDINGS = 6
# A column that keeps its name through these is at most rescaled. Other maps may be nonlinear.
_KNOWN_MAPS = {"polynomial", "splines", "standardize"}
# What each logarithm gains when its argument rises by 10%.
_TENTH_MORE = {"log": math.log(1.1), "log2": math.log2(1.1), "log10": math.log10(1.1)}


class Findings(NamedTuple):
    """`effects` pairs a difference between two rows with what it does to the prediction."""

    effects: list[tuple[str, str]]
    remarks: list[str]


def findings_of(result: Result, summary: Summary) -> Findings:
    """Describe the coefficients that can be interpreted alone: not x's if x^2 is in the model."""
    link, sizes = link_of(result.model.cost), influence(result)
    differences = _differences(result) if link else {}
    effects, smaller, unclear, joint = list[tuple[str, str]](), [], [], []
    for at in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0)].tolist():
        name = result.names[at]
        ends = [] if (intervals := summary.plain.intervals) is None else intervals[at].tolist()
        if name not in differences:
            joint.append(name)
        elif ends and ends[0] <= 0 <= ends[1]:
            unclear.append(name)
        elif len(effects) == MOST_FINDINGS:
            smaller.append(name)
        else:
            difference, step = differences[name]
            change = step * np.array([result.theta[at], *filter(math.isfinite, ends)])
            effects.append((difference, _effect(result, link, change)))
    redundant = [result.names[at] for at in np.flatnonzero(result.redundant)]
    lists = {
        "Smaller effects": smaller,
        "Taking each alone, the data show no clear effect, in either direction, of": unclear,
        "These cannot be told apart from the others, whose effects include theirs": redundant,
        "The pictures show these terms best, as their effect is not one number": joint,
    }
    return Findings(
        effects, [f"{lead}: {first_few(names)}." for lead, names in lists.items() if names]
    )


def _differences(result: Result) -> dict[str, tuple[str, float]]:
    """For each term interpretable alone: a change in its input, in words and in column units."""
    maps = {registry.name_of(p) for p in result.plugins if "map_features" in Plugin(p)}
    if maps - _KNOWN_MAPS:
        return {}
    spreads = dict(zip(result.names, column_moments(result)[1], strict=True))
    inputs = zip(result.problem.design.inputs, *result.problem.inputs.moments, strict=True)
    # Each input's mean and spread as the user gave it, before any standardising.
    given = {f.name: (mean, sd) for f, mean, sd in inputs if f.name in spreads and sd > 0}
    columns = [(c, [f"{c.name}={v}" for v in c.levels]) for c in result.model.encoding.inputs]
    plain = {name for column, levels in columns for name in [column.name, *levels]}
    encoding = result.model.encoding
    offset = encoding.formula and encoding.formula.offset
    shift = offset.name if offset else (encoding.shift and encoding.shift.column) or ""
    combined = "\n".join([shift, *(spreads.keys() - plain - {"intercept"})])
    found, logarithms = dict[str, tuple[str, float]](), dict[str, tuple[str, float]]()
    for column, levels in columns:
        name = column.name
        if name in combined and (uses := re.findall(rf"(?<!\w){re.escape(name)}(?!\w)", combined)):
            if not maps and len(uses) == 1 and name not in spreads:
                for function, step in _TENTH_MORE.items():
                    logarithms[f"{function}({name})"] = f"{name} is 10% higher", step
            continue
        baselines = [level[len(name) + 1 :] for level in levels if level not in spreads]
        if len(baselines) == 1:
            for level, term in zip(column.levels, levels, strict=True):
                found[term] = f"{name} is {level}, not {baselines[0]}", 1.0
        elif name in given:
            step = _round_step(*given[name])
            more = f"day{'s' * (step != 1)} later" if column.kind == "date" else "higher"
            found[name] = f"{name} is {_rounded(step)} {more}", step
    return logarithms | {
        name: (words, step * spreads[name] / given[name][1])
        for name, (words, step) in found.items()
        if name in given
    }


def _round_step(mean: float, spread: float) -> float:
    """A power of ten near a column's spread, or 1 for a column of only 0 and 1."""
    if spread == math.inf or math.isclose(spread * spread, mean * (1 - mean)):
        return 1.0
    return 10.0 ** math.floor(math.log10(2 * spread))


def _effect(result: Result, link: Link | None, change: np.ndarray) -> str:
    """`change` is in the linear prediction: the estimate, then any interval's two ends."""
    target, encoding = predicted_name(result), result.model.encoding
    logged = re.fullmatch(r"log\(([^()]+)\)", target)
    if link == "identity" and logged and logged[1] in encoding.layout and not encoding.target:
        target, link = logged[1], "log"
    if quantile := quantile_of(result.model.cost):
        target = f"the {quantile:g} quantile of {target}"
    if link == "identity":
        side = "higher" if change[0] > 0 else "lower"
        size, *ends = np.abs(change)
        sentence = f"the prediction for {target} is {_rounded(size)} {side}"
    else:
        with np.errstate(over="ignore"):
            size, *ends = np.exp(change)
        named = result.classes not in (None, (0, 1)) and result.classes
        odds = f"that {target} is {named[-1]}" if named else f"of {target}"
        if result.model.cost.traits.target == "ordered":
            odds = f"of a higher {target}"
        subject = f"odds {odds} are" if link == "logit" else f"prediction for {target} is"
        if not 0.01 < size < 2:
            sentence = f"the {subject} {_rounded(size)} times as high"
        else:
            side, percent = "higher" if size > 1 else "lower", 100 * np.abs(np.expm1(change))
            sentence = f"the {subject} {_rounded(percent[0])}% {side}"
            return sentence + _likely(list(percent[1:]), "%")
    return sentence + _likely(ends)


def _likely(ends: list[float], unit: str = "") -> str:
    return f" (likely {' to '.join(_rounded(end) + unit for end in sorted(ends))})" * bool(ends)


def _rounded(value: float) -> str:
    """Three digits, written out in full unless that would take a long row of zeros."""
    if not 1e-6 <= value < 1e15:
        return f"{value:.3g}"
    return f"{float(f'{value:.3g}'):,.8f}".rstrip("0").rstrip(".")
