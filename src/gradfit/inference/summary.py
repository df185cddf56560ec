"""`result.summary()`."""

import numbers
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.inference.covariance import Errors, NoErrors, Uncertainty, uncertainty_of
from gradfit.inference.display import Table, as_html, as_text, number
from gradfit.inference.fitted import Fitted
from gradfit.inference.goodness import goodness_of_fit

if TYPE_CHECKING:
    from gradfit.api.result import Result


class Coefficient(NamedTuple):
    """One line of a summary. `label` is the class, where θ has a column for each."""

    name: str
    label: Any
    estimate: float
    standard_error: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None

    @property
    def title(self) -> str:
        return self.name if self.label is None else f"{self.label}: {self.name}"


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Summary:
    """A fit's coefficients with their uncertainty, and its scores on its own rows.

    The arrays are None if no standard errors are valid, and hold NaN for a coefficient that is
    fixed at 0: a redundant column's, or the baseline class's.

    Attributes:
        errors: Which standard errors these are: `model`, `sandwich` or None.
        standard_errors: Shaped like θ, as `p_values` is.
        intervals: Shaped like θ, with one more axis for the two ends.
        covariance: Of θ flattened row by row.
        notes: What the errors assume, or why there are none.
    """

    heading: str
    level: float
    names: list[str]
    labels: tuple[Any, ...] | None
    theta: Array
    scores: dict[str, float]
    notes: list[str]
    errors: Errors | None = None
    standard_errors: Array | None = None
    intervals: Array | None = None
    p_values: Array | None = None
    covariance: Array | None = None

    @property
    def coefficients(self) -> tuple[Coefficient, ...]:
        """In the order of `names`, class by class. A baseline class of zeros is left out."""
        columns = [self.theta, self.standard_errors, self.intervals, self.p_values]
        shape = len(self.names), len(self.labels or [None]), -1
        values = np.concatenate([c.reshape(shape) for c in columns if c is not None], axis=2)
        return tuple(
            Coefficient(name, label, *_listed(values[j, k]))
            for k, label in enumerate(self.labels or [None])
            if k or self.labels is None or values[:, 0, 0].any()
            for j, name in enumerate(self.names)
        )

    def table(self) -> Table:
        """The header and rows of the coefficients' table. Names are not escaped."""
        if self.errors is None:
            return ["", "coefficient"], [[c.title, number(c.estimate)] for c in self.coefficients]
        percent = f"{100 * self.level:.10g}%"
        header = ["", "coefficient", "std. error", f"{percent} low", f"{percent} high", "p-value"]
        rows = [
            [c.title, *map(number, c[2:6]), "<1e-300" if c.p_value == 0 else number(c.p_value, 3)]
            for c in self.coefficients
        ]
        return header, rows

    def to_dict(self) -> dict[str, Any]:
        """As JSON data, with null where there is no value."""
        return {
            "standard_errors": _listed(self.standard_errors),
            "confidence_intervals": _listed(self.intervals),
            "p_values": _listed(self.p_values),
            "level": self.level,
            "errors": self.errors,
            "scores": dict(self.scores),
        }

    def __repr__(self) -> str:
        return as_text(self.heading, self.table(), self.scores, self.notes)

    def _repr_html_(self) -> str:
        return as_html(self.heading, self.table(), self.scores, self.notes)


def _listed(values: Any) -> Any:
    return None if values is None else np.ma.masked_invalid(values).tolist()


def check_options(level: float, errors: str) -> None:
    if not (isinstance(level, numbers.Real) and 0 < level < 1):
        raise InputError(f"level must be above 0 and below 1, such as 0.95, not {level!r}.")
    if errors not in ("auto", "model", "sandwich"):
        raise InputError(f"errors must be 'auto', 'model' or 'sandwich', not {errors!r}.")


def summarise(result: "Result", level: float = 0.95, errors: str = "auto") -> Summary:
    """See `Result.summary`."""
    check_options(level, errors)
    bare = Summary(
        heading=_heading(result),
        level=float(level),
        names=result.names,
        labels=result.classes if result.theta.ndim == 2 else None,
        theta=result.theta,
        scores={},
        notes=[f"No standard errors or scores: the fit ended {result.status!r}."],
    )
    if result.status in ("diverged", "unbounded"):
        return bare
    fitted = Fitted.of(result)
    try:
        uncertainty = uncertainty_of(fitted, errors)
    except NoErrors as why:
        notes = [f"No standard errors: {why}."]
        return attrs.evolve(bare, scores=goodness_of_fit(fitted, None), notes=notes)

    factor = fitted.centring.to_user(uncertainty.factor)
    factor[~uncertainty.estimated] = np.nan
    flat = factor.reshape(result.theta.size, -1)
    with np.errstate(all="ignore"):
        error = np.hypot.reduce(factor, axis=-1, initial=0.0)
        reach = uncertainty.multiplier(level) * error
        statistic, covariance = np.where(error > 0, result.theta / error, np.nan), flat @ flat.T
    return attrs.evolve(
        bare,
        scores=goodness_of_fit(fitted, uncertainty),
        notes=_notes(result, uncertainty),
        errors=uncertainty.errors,
        standard_errors=error,
        intervals=np.stack([result.theta - reach, result.theta + reach], axis=-1),
        p_values=uncertainty.p_value(statistic),
        covariance=covariance,
    )


def _heading(result: "Result") -> str:
    rows = result.problem.rows
    size = f"{rows.count:,} rows"
    if result.dataset.counted:
        size += f" counting as {rows.total_weight:,.0f}"
    target = result.model.target_name
    if result.classes and result.theta.ndim == 1 and result.classes != (0, 1):
        target += f"={result.classes[-1]}"
    elif result.classes and result.theta.ndim == 2 and not result.theta[:, 0].any():
        target += f" (baseline {result.classes[0]})"
    return f"{target}: {result.cost_name} on {size}, {result.status}"


def _notes(result: "Result", uncertainty: Uncertainty) -> list[str]:
    notes = list(uncertainty.notes)
    kept = uncertainty.estimated.reshape(len(result.names), -1).any(axis=1)
    if redundant := [result.names[j] for j in np.flatnonzero(~kept)]:
        notes.append(
            f"Redundant columns have no standard errors ({', '.join(redundant)}); the others' are "
            "those of the model without them."
        )
    if uncertainty.overdispersed and uncertainty.errors == "model":
        notes.append(
            f"The target's variance is {uncertainty.pearson:.3g} times what "
            f"{result.cost_name} assumes, so these standard errors are too small. Ask for "
            "sandwich ones (errors='sandwich', --errors sandwich)."
        )
    return notes
