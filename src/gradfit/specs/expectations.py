"""What a spec's `expect` can say, and the checks that follow from it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np

from gradfit.api.result import Result
from gradfit.core.errors import InputError
from gradfit.core.values import Array, Status
from gradfit.inference.display import SCORE_LABELS
from gradfit.report.coefficients import coefficient_names
from gradfit.specs.optimum import distance_from_optimum
from gradfit.specs.outcome import Check, Run
from gradfit.specs.structure import Fault, Place, describe, structure, suggest
from gradfit.tables.names import matching_columns

FINISHED = ("converged", "stopped")


@attrs.frozen(kw_only=True)
class Comparison:
    """Where a value must lie among those of a sweep's other runs.

    Attributes:
        below: The label of a run, or a list of them, whose value must be greater.
        above: The same for runs whose value must be smaller.
    """

    below: str | list[str] = attrs.Factory(list)
    above: str | list[str] = attrs.Factory(list)

    def __attrs_post_init__(self) -> None:
        if not self.rivals:
            raise InputError("Name a run under 'below' or 'above'.")

    @property
    def rivals(self) -> list[tuple[str, str]]:
        sides = {"below": self.below, "above": self.above}
        return [
            (side, label)
            for side, labels in sides.items()
            for label in ([labels] if isinstance(labels, str) else labels)
        ]


@attrs.frozen
class Range:
    """An exact number, or [low, high] with both ends allowed, or a comparison with other runs."""

    WRITTEN_AS = float | list[float] | Comparison

    low: float = -math.inf
    high: float = math.inf
    comparison: Comparison | None = None

    @classmethod
    def from_plain(cls, value: Any) -> Self:
        if isinstance(value, dict):
            return cls(comparison=structure(value, Comparison))
        ends = value if isinstance(value, list) else [value, value]
        if len(ends) != 2 or any(type(end) not in (int, float) for end in ends):
            wrong = next((end for end in ends if type(end) not in (int, float)), value)
            raise InputError(f"Expected a number or [low, high], not {describe(wrong)}.")
        if not ends[0] <= ends[1]:
            raise InputError(f"No number is in {ends}: a range is written [low, high].")
        return cls(*ends)

    def to_plain(self) -> Any:
        return self.comparison or (self.low if self.low == self.high else [self.low, self.high])

    def __str__(self) -> str:
        if self.low == self.high:
            return _exactly(self.low)
        if self.low == -math.inf:
            return f"at most {_exactly(self.high)}"
        if self.high == math.inf:
            return f"at least {_exactly(self.low)}"
        return f"{_exactly(self.low)} to {_exactly(self.high)}"


@attrs.frozen(kw_only=True)
class Expect:
    """What must be true of a fit.

    Attributes:
        status: How it ends. Left out, `converged` and `stopped` pass.
        theta: A range for each coefficient named, or a list of ranges for all of them in order.
        standard_errors: The same for their standard errors.
        parameters: Ranges for the cost's own parameters, as the summary names them.
        cost: The final objective.
        iterations: The number of steps.
        rows_used: The number of rows in the fit.
        scores: Ranges for scores on the training rows, such as `r_squared` or `deviance`.
        held_out: Ranges for scores on held-out rows. It needs `holdout`, `cv` or `choose`.
        cost_never_rises: If true, no step raises the cost beyond rounding. If false, one does.
        optimum_within: How far any coefficient may be from the optimum that numpy or scipy finds.
    """

    status: Status | None = None
    theta: dict[str, Range] | list[Range] | None = None
    standard_errors: dict[str, Range] | list[Range] | None = None
    parameters: dict[str, Range] | None = None
    cost: Range | None = None
    iterations: Range | None = None
    rows_used: Range | None = None
    scores: dict[str, Range] | None = None
    held_out: dict[str, Range] | None = None
    cost_never_rises: bool | None = None
    optimum_within: float | None = None

    def __attrs_post_init__(self) -> None:
        for key, name in (place for place, _ in self.ranges() if len(place) == 2):
            if key in ("scores", "held_out") and name not in SCORE_LABELS:
                hint = suggest(str(name), SCORE_LABELS)
                raise Fault((key, name), f"There is no score {name!r}.{hint}")
        if self.optimum_within is not None and self.optimum_within < 0:
            raise Fault(("optimum_within",), "'optimum_within' cannot be negative.")

    def ranges(self) -> Iterator[tuple[Place, Range]]:
        """Every range, with its place within `expect`."""
        for key, part in attrs.asdict(self, recurse=False).items():
            if isinstance(part, Range):
                yield (key,), part
            elif isinstance(part, dict | list):
                items = part.items() if isinstance(part, dict) else enumerate(part)
                yield from (((key, name), wanted) for name, wanted in items)


def check_run(run: Run, expects: list[Expect], others: Mapping[str, Run]) -> list[Check]:
    """All of `expects` apply, except that the last `status` replaces any before it."""
    status = run.result.status
    wanted = [expect.status for expect in expects if expect.status][-1:]
    checks = list(run.unanswered)
    if wanted or status not in FINISHED:
        checks.append(Check("status", " or ".join(wanted or FINISHED), status, status in wanted))
    for expect in expects:
        for key in ("theta", "standard_errors"):
            ranges, size = getattr(expect, key), run.result.theta.size
            if isinstance(ranges, list) and len(ranges) != size:
                checks.append(Check(f"length of {key}", str(len(ranges)), str(size), False))
        for place, wanted_range in expect.ranges():
            checks += _check_range(run, place, wanted_range, others)
        if expect.cost_never_rises is not None:
            checks.append(_check_rises(run.result, expect.cost_never_rises))
        if expect.optimum_within is not None:
            checks.append(_check_optimum(run.result, expect.optimum_within))
    return checks


def _measure(run: Run, place: Place) -> float:
    """The value that a range is about, or an `InputError` that says why there is none."""
    key = str(place[0])
    if len(place) == 1:
        return float(getattr(run.result, key))
    values: Any = run.summary.scores if key == "scores" else run.held_out
    if key == "parameters":
        values = {line.name: line.estimate for line in run.summary.parameters}
    if key in ("theta", "standard_errors"):
        array: Array | None = (
            run.result.theta if key == "theta" else run.summary.plain.standard_errors
        )
        flat = [] if array is None else array.ravel().tolist()
        names = coefficient_names(run.result) if isinstance(place[1], str) else range(len(flat))
        values = dict(zip(names, flat, strict=False))
    alike = matching_columns(place[1], list(map(str, values))) if isinstance(place[1], str) else []
    if (name := alike[0] if len(alike) == 1 else place[1]) not in values:
        hint = suggest(place[1], values) if values and isinstance(place[1], str) else ""
        raise InputError(f"The fit has none.{hint}")
    return float(values[name])


def _check_range(run: Run, place: Place, wanted: Range, others: Mapping[str, Run]) -> list[Check]:
    what = f"{place[0]}[{place[1]}]" if len(place) == 2 else str(place[0])
    rivals = wanted.comparison.rivals if wanted.comparison else []
    expected = ", ".join(f"{side} {label}" for side, label in rivals) or str(wanted)
    try:
        actual = _measure(run, place)
        theirs = [_measure(others[label], place) for _, label in rivals]
    except InputError as error:
        return [Check(what, expected, str(error), False)]
    if not rivals:
        inside = wanted.low <= actual <= wanted.high
        return [Check(what, expected, f"{actual:.10g}" if inside else _exactly(actual), inside)]
    return [
        Check(
            what,
            f"{side} {label} ({other:.6g})",
            f"{actual:.6g}",
            actual < other if side == "below" else actual > other,
        )
        for (side, label), other in zip(rivals, theirs, strict=True)
    ]


def _check_rises(result: Result, never: bool) -> Check:
    costs, rise = np.abs(result.history.cost), result.history.largest_rise
    # Residuals have rounding error in proportion to the targets, whose scale the first cost gives.
    rounding = 1e-13 * costs.min() + 1e-15 * costs[0]
    rose = not (np.isfinite(costs).all() and rise <= rounding)
    actual = f"rose by {rise:.3g}" if rose else "never rose"
    expected = "never rises" if never else "rises"
    if not rose and (first := result.history.iteration[0]):
        unseen = f"Not measured: it resumed at step {first:,}. Delete the checkpoint."
        return Check("cost", expected, unseen, False)
    return Check("cost", expected, actual, rose != never)


def _check_optimum(result: Result, tolerance: float) -> Check:
    what, expected = "distance from the optimum", f"at most {tolerance:g}"
    try:
        distance = distance_from_optimum(result)
    except InputError as error:
        return Check(what, expected, f"Not measured: {error}.", False)
    return Check(what, expected, f"{distance:.3g}", distance <= tolerance)


def _exactly(number: float) -> str:
    return repr(number).removesuffix(".0")
