"""Run a student's function on small problems, and match its answers to known versions."""

import contextlib
import io
import itertools
import traceback
from collections.abc import Callable, Iterator
from typing import Any, Literal

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.teaching.versions import MISTAKES, Version

Function = Callable[..., Any]
Model = Literal["linear", "logistic"]
# X, y and θ, and for a descent the rate and the number of steps.
Call = tuple[Any, ...]

# Rows, columns and learning rate. No two sizes are equal, so a transposed X cannot pass.
PROBLEMS = ((5, 2, 0.1), (7, 3, 0.05), (11, 4, 0.2))
MOST_STEPS = 6
# A cost is allowed the small number that is often added inside a logarithm.
TOLERANCES = {"descent": 1e-6, "gradient": 1e-6, "cost": 1e-4}


@attrs.frozen(repr=False)
class Verdict:
    """What a check found. Printing it explains, and it is true if the function passed.

    Attributes:
        mistake: A short name, such as `sum for mean`. It is None if the function passed, and
            if its numbers are wrong in a way that matches no known mistake.
    """

    passed: bool
    mistake: str | None
    explanation: str

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        heading = f"Not right yet: {self.mistake}." if self.mistake else "Not right yet."
        return f"{'Passed.' if self.passed else heading}\n{self.explanation}"


def check_descent(function: Function, model: Model = "linear", *, columns: bool = False) -> Verdict:
    """Check `function(X, y, theta, rate, steps)`, which returns θ after that many steps.

    Args:
        function: X has its column of ones. It may return more beside θ, such as a history.
        model: `linear` or `logistic` regression.
        columns: Whether y and θ are passed with shapes (m, 1) and (n, 1), and not flat.
    """
    return _check("descent", function, model, columns)


def check_cost(function: Function, model: Model = "linear", *, columns: bool = False) -> Verdict:
    """Check `function(X, y, theta)`: half the mean squared error, or the mean log loss."""
    return _check("cost", function, model, columns)


def check_gradient(
    function: Function, model: Model = "linear", *, columns: bool = False
) -> Verdict:
    """Check `function(X, y, theta)`, which returns the gradient of that cost."""
    return _check("gradient", function, model, columns)


@np.errstate(all="ignore")
def _check(kind: str, function: Function, model: Model, columns: bool) -> Verdict:
    if not callable(function):
        raise InputError(f"Pass the function itself, with no brackets after it, not {function!r}.")
    if model not in ("linear", "logistic"):
        raise InputError(f"model must be 'linear' or 'logistic', not {model!r}.")
    verdict = _judge(kind, function, model == "logistic", columns)
    if verdict.passed or columns or verdict.mistake not in (None, "error", "broadcasting", "shape"):
        return verdict
    other = _judge(kind, function, model == "logistic", True)
    if verdict.mistake == "error" and other.mistake not in ("error", "broadcasting", "shape"):
        remark = "It needs y and theta as columns, so it was checked with those."
        return attrs.evolve(other, explanation=f"{other.explanation}\n{remark}")
    if other.passed:
        remark = "It is right if y and theta are columns. If yours always are, pass columns=True."
        return _known(["broadcasting"], remark)
    return verdict


def _judge(kind: str, function: Function, logistic: bool, columns: bool) -> Verdict:
    calls = list(_calls(kind, logistic))
    right = [getattr(Version(logistic, {}), kind)(*call) for call in calls]
    returned, changed = [], set()
    for call in calls:
        x, y, theta = (array.copy() for array in call[:3])
        given = (x, y[:, None], theta[:, None]) if columns else (x, y, theta)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                value = function(*given, *call[3:])
        except Exception as error:
            return _raised(error, given, call[3:])
        returned.append(tuple(value.values()) if isinstance(value, dict) else value)
        pairs = zip(("X", "y", "theta"), given, call, strict=False)
        changed |= {name for name, now, was in pairs if not np.array_equal(now.flat, was.flat)}

    answers = _answers(kind, returned, right)
    if answers is None:
        return _misshapen(kind, returned, right, calls)
    if (at := _first_difference(kind, answers, right)) is not None:
        example = _example(kind, calls[at], answers[at], right[at])
        example += "".join(f"\nIt also changes the caller's {name}." for name in sorted(changed))
        for made in _candidates(kind):
            wrong = (getattr(Version(logistic, made), kind)(*call) for call in calls)
            if _first_difference(kind, answers, wrong) is None:
                return _known(list(made), example)
        unknown = "This is not a mistake that the check knows."
        if logistic and np.isnan(answers[at]).any():
            unknown = "A logarithm of a negative number is nan. Is the sigmoid left out?"
        return Verdict(False, None, f"{unknown}\n{example}")
    if changed:
        name = max(changed, key=len)
        advice = f"The numbers are right, but it changes the caller's {name}, so a second call "
        advice += f"would start from other values. Begin with {name} = {name}.copy()."
        return Verdict(False, f"{name} changed", advice)
    return Verdict(True, None, f"It agrees with the textbook on {len(PROBLEMS)} small problems.")


def _calls(kind: str, logistic: bool) -> Iterator[Call]:
    """Fewest steps first, so that the first difference is at the earliest step."""
    for steps in range(1, MOST_STEPS + 1 if kind == "descent" else 2):
        for rows, columns, rate in PROBLEMS:
            random = np.random.default_rng(rows)
            x = np.column_stack([np.ones(rows), random.uniform(-1, 2, (rows, columns - 1))])
            y = np.arange(rows) % 2.0 if logistic else random.uniform(1, 5, rows).round(1)
            theta = random.choice([-0.5, -0.3, 0.2, 0.4, 0.7], columns, replace=False)
            yield (x.round(1), y, theta, *((rate, steps) if kind == "descent" else ()))


def _candidates(kind: str) -> Iterator[dict[str, float]]:
    """Each single mistake in each of its forms, and then each pair."""
    names = [name for name, mistake in MISTAKES.items() if kind in mistake.kinds]
    for chosen in [*itertools.combinations(names, 1), *itertools.combinations(names, 2)]:
        for forms in itertools.product(*(MISTAKES[name].forms for name in chosen)):
            yield dict(zip(chosen, forms, strict=True))


def _answers(kind: str, returned: list[Any], right: list[Array]) -> list[Array] | None:
    """Find the answer by its size in what was returned: (theta, history), (b, w) or every θ."""
    parts: list[Any] = [returned]
    if all(isinstance(value, tuple | list) and value for value in returned):
        same_length = len(set(map(len, returned))) == 1
        parts += zip(*returned, strict=True) if same_length else [[v[-1] for v in returned]]
        weights_first = _numbers(returned[-1][0]).size > 1
        pair = slice(1, None, -1) if weights_first else slice(2)
        parts += [_joined(returned, pair), _joined(returned, slice(None))]
        if kind == "gradient" and len(returned[-1]) == 3:  # as in (cost, dw, db)
            turned = _numbers(returned[-1][1]).size > 1
            rest = _joined(returned, slice(2, 0, -1) if turned else slice(1, 3))
            parts.insert(-2, rest)
    every = [[_numbers(value) for value in part] for part in parts]
    # A history grows with the steps, which tells it from a table that was made by broadcasting.
    histories = [own for own in every if all(a.ndim > 1 and len(a) for a in own)]
    every += [[a[-1] for a in own] for own in histories if len(own[0]) < len(own[-len(PROBLEMS)])]
    for arrays in every:
        if all(a.size == b.size for a, b in zip(arrays, right, strict=True)):
            return [array.ravel() for array in arrays]
    return None


def _joined(returned: list[Any], chosen: slice) -> list[Array]:
    return [np.concatenate([_numbers(v).ravel() for v in own[chosen]]) for own in returned]


def _numbers(value: Any) -> Array:
    with contextlib.suppress(TypeError, ValueError):
        if value is not None:
            return np.asarray(value, dtype=float)
    return np.empty(0)


def _first_difference(kind: str, answers: list[Array], expected: Any) -> int | None:
    tolerance = TOLERANCES[kind]
    agree = (
        np.allclose(*pair, tolerance, tolerance) for pair in zip(answers, expected, strict=True)
    )
    return next((at for at, same in enumerate(agree) if not same), None)


def _known(names: list[str], example: str) -> Verdict:
    advice = [MISTAKES[name].advice for name in names]
    return Verdict(False, " and ".join(names), "\n".join([*advice, example]))


def _raised(error: Exception, given: Call, descent: Call) -> Verdict:
    names = "X, y, theta" + (", rate={}, steps={}".format(*descent) if descent else "")
    shapes = ", ".join(str(array.shape) for array in given)
    lines = traceback.extract_tb(error.__traceback__)[1:2]
    where = "".join(f" at line {frame.lineno}" for frame in lines)
    account = (
        f"It raised {type(error).__name__}{where}: {str(error).strip()}\n"
        f"It was called with ({names}), where the arrays have shapes {shapes} and X has "
        "its column of ones already."
    )
    # Any clash of shapes mentions broadcasting. Only this mistake makes a table with m columns.
    if "broadcast" in str(error) and f",{len(given[0])})" in str(error).replace(" ", ""):
        return _known(["broadcasting"], account)
    return Verdict(False, "error", account)


def _misshapen(kind: str, returned: list[Any], right: list[Array], calls: list[Call]) -> Verdict:
    if any(value is None for value in returned):
        return Verdict(False, "no return", "It returns nothing. End it with a return statement.")
    values = [v[0] if isinstance(v, tuple) and v and not _numbers(v).size else v for v in returned]
    at = next((at for at, v in enumerate(values) if _numbers(v).size != right[at].size), 0)
    got, x = _numbers(values[at]), calls[at][0]
    wanted = "one number" if kind == "cost" else f"{right[at].size} numbers"
    found = f"an array of shape {got.shape}" if got.size > 1 else repr(values[at])[:60]
    account = f"For an X of shape {x.shape} it should return {wanted}, but returns {found}."
    if got.ndim == 2 and min(got.shape) > 1 and got.shape[1] == len(x):
        return _known(["broadcasting"], account)
    return Verdict(False, "shape", account)


def _example(kind: str, call: Call, answer: Array, right: Array) -> str:
    x, y, theta, *descent = call
    lines = [f"With X = {x.tolist()},", f"y = {y.tolist()} and theta = {theta.tolist()},"]
    if descent:
        lines.append("at rate {} the numbers first differ at step {}:".format(*descent))
    else:
        lines.append(f"the {kind} differs:")
    for label, values in {"yours": answer, "expected": right}.items():
        lines.append(f"  {label:8}  {'  '.join(f'{value:.7g}' for value in values)}")
    return "\n".join(lines)
