"""`result.summary()`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.display import Cells, Printable, ResultTable, first_few, number, p_value, two_ends
from gradfit.fitting.fit import Fit
from gradfit.fitting.intervals import check_level
from gradfit.fitting.links import RATIO_NAMES, link_of
from gradfit.fitting.threads import threads_for
from gradfit.inference.covariance import BELOW_FLOOR, Covariance, covariance_of, kind_of
from gradfit.inference.display import score_rows
from gradfit.inference.fitted import Fitted, NoErrors
from gradfit.inference.goodness import goodness_of_fit
from gradfit.inference.information import MAX_REPORTED
from gradfit.terms.maps import unit_notes

MAX_LISTED = 20
# A longer table prints only its two ends.
MAX_PRINTED = 10_000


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
class Summary(Printable):
    """A fit's coefficients with their uncertainty, and its scores on its own rows.

    The arrays are None if no standard errors are valid, and hold NaN for a coefficient that has
    none: a redundant column's, the baseline class's, or one of thousands of levels.

    Attributes:
        errors: The name of the kind of standard errors, such as `sandwich`, or None.
        lags: The `lags` option of that kind of standard error, if it was given.
        standard_errors: Shaped like θ, as `p_values` is.
        intervals: Shaped like θ, with one more axis for the two ends.
        parameters: A line for each estimate of the cost's own parameters.
        ratio: What `theta` and `intervals` hold if they are exponentiated, such as "odds ratio".
        notes: θ's unit if a map changed it, and what the errors assume or why there are none.
    """

    heading: str
    level: float
    names: list[str]
    labels: tuple[Any, ...] | None
    theta: Array
    scores: dict[str, float]
    notes: list[str]
    errors: str | None = None
    lags: int | None = None
    standard_errors: Array | None = None
    intervals: Array | None = None
    p_values: Array | None = None
    parameters: tuple[Coefficient, ...] = ()
    ratio: str | None = None
    _plain: "Summary | None" = attrs.field(default=None, repr=False)
    _factor: Array | None = None

    @property
    def covariance(self) -> Array | None:
        """Of θ flattened row by row, or None if it has over a few thousand entries."""
        if self._factor is None or len(self._factor) > 2 * MAX_REPORTED:
            return None
        with np.errstate(all="ignore"):
            return np.asarray(self._factor @ self._factor.T)

    @property
    def coefficients(self) -> tuple[Coefficient, ...]:
        """In the order of `names`, class by class. A baseline class of zeros is left out."""
        columns = [self.theta, self.standard_errors, self.intervals, self.p_values]
        shape = len(self.names), len(self.labels or [None]), -1
        if not self.names:
            return ()
        values = np.concatenate([c.reshape(shape) for c in columns if c is not None], axis=2)
        return tuple(
            Coefficient(name, label, *line)
            for k, label in enumerate(self.labels or [None])
            if k or self.labels is None or (values[:, 0, 0] != bool(self.ratio)).any()
            for name, line in zip(self.names, _listed(values[:, k]), strict=True)
        )

    def table(self) -> Cells:
        """The header and rows of the coefficients' table. Names are not escaped."""
        lines, header = [*self.coefficients, *self.parameters], ["", self.ratio or "coefficient"]
        if self.errors is None:
            return header, [[line.title, number(line.estimate)] for line in lines]
        percent = f"{100 * self.level:.10g}%"
        header += [f"std. error ({self.errors})", f"{percent} low", f"{percent} high", "p-value"]
        return header, [[c.title, *map(number, c[2:6]), p_value(c.p_value)] for c in lines]

    def to_frame(self) -> Any:
        """The coefficients' table, as a pandas frame."""
        lines, fields = self.coefficients, Coefficient._fields[2:]
        columns = {key: np.array([getattr(c, key) for c in lines], float) for key in fields}
        return ResultTable(self.heading, [line.title for line in lines], columns).to_frame()

    @property
    def plain(self) -> "Summary":
        """This summary without `exponentiate`. A ratio may have overflowed, so it is not undone."""
        return self._plain or self

    def to_dict(self) -> dict[str, Any]:
        """As JSON data, with null where there is no value. Ratios are under keys of their own."""
        ratios = {}
        if self.ratio:
            ratios = {"ratios": _listed(self.theta), "ratio_intervals": _listed(self.intervals)}
        return {
            "standard_errors": _listed(self.plain.standard_errors),
            "confidence_intervals": _listed(self.plain.intervals),
            "p_values": _listed(self.p_values),
            "level": self.level,
            "errors": self.errors,
            "scores": dict(self.scores),
            **ratios,
        }

    def sections(self) -> tuple[str, list[Cells], Sequence[str]]:
        scores = list(map(list, score_rows(self.scores)))
        (header, rows), notes = self.table(), self.notes
        if len(rows) > MAX_PRINTED:
            rows, note = two_ends(rows[:20], rows[-20:], len(rows))
            notes = [note, *notes]
        return self.heading, [(header, rows), ([], scores)], notes


def _listed(values: Any) -> Any:
    return (
        None if values is None else np.where(np.isfinite(values), values, np.array(None)).tolist()
    )


def summarise(
    fit: Fit,
    level: float = 0.95,
    errors: Any = "auto",
    lags: int | None = None,
    exponentiate: bool = False,
) -> Summary:
    """See `Result.summary`."""
    check_level(level)
    if not isinstance(exponentiate, bool | np.bool_):
        raise InputError(f"exponentiate must be true or false, not {exponentiate!r}.")
    kind = kind_of(errors, lags, fit.plugins)
    summary = Summary(
        heading=_heading(fit),
        level=float(level),
        names=fit.names,
        labels=fit.classes if fit.theta.ndim == 2 else None,
        theta=fit.theta,
        scores={},
        notes=[f"No standard errors or scores: the fit ended {fit.status!r}."],
        parameters=tuple(Coefficient(name, None, value) for name, value in _parameters(fit)),
    )
    if fit.status in ("diverged", "unbounded"):
        return summary
    with threads_for(fit.dataset):
        fitted = Fitted.of(fit)
        try:
            covariance = covariance_of(fitted, kind)
        except NoErrors as absent:
            notes = [f"No standard errors: {absent.why}."]
            summary = attrs.evolve(summary, scores=goodness_of_fit(fitted, None), notes=notes)
        else:
            summary = _with_errors(summary, fitted, covariance)
    if units := unit_notes(fit.problem.design):
        summary = attrs.evolve(summary, notes=[*units, *summary.notes])
    return _exponentiated(summary, fit) if exponentiate else summary


def lengths(factor: Array) -> Array:
    """The standard errors that a factor gives, safe from overflow."""
    size = np.abs(factor).max(axis=-1, initial=0.0, keepdims=True).clip(1e-300)
    return np.asarray(np.linalg.norm(factor / size, axis=-1) * size[..., 0])


def _with_errors(summary: Summary, fitted: Fitted, covariance: Covariance) -> Summary:
    fit, layout = fitted.fit, fitted.problem.layout
    whole, multiplier = covariance.user_factor, covariance.multiplier(summary.level)
    factor = whole[layout.reported]
    error = lengths(factor)
    with np.errstate(all="ignore"):
        statistic = np.where(error > 0, fit.theta / error, np.nan)
    # Reported cuts are the cost's own, less the intercept.
    cuts = [p.kind == "cuts" for p in layout.parameters.values() for _ in range(p.start.size)]
    own = lengths(covariance.parameter_factor - np.outer(cuts, whole[0])) if cuts else np.zeros(0)
    notes = [*covariance.notes, *_notes_on_absent_errors(fitted, covariance)]
    if floors := [lengths(each.user_factor[layout.reported]) for each in covariance.under_floors]:
        low = error * BELOW_FLOOR**0.5 < np.min(floors, axis=0)
        if names := [fit.names[at] for at in np.unique(low.nonzero()[0])]:
            notes.append(
                f"The errors of {first_few(names)} are probably too small: they are far below what "
                "their parts give alone, such as each way of clustering."
            )
    return attrs.evolve(
        summary,
        scores=goodness_of_fit(fitted, covariance),
        notes=notes,
        errors=covariance.errors,
        lags=covariance.lags,
        standard_errors=error,
        intervals=np.stack([fit.theta + side * multiplier * error for side in (-1, 1)], axis=-1),
        p_values=covariance.p_value(statistic),
        parameters=tuple(
            line._replace(standard_error=error)
            for line, error in zip(summary.parameters, own.tolist(), strict=True)
        ),
        factor=factor.reshape(fit.theta.size, factor.shape[-1]),
    )


def _parameters(fit: Fit) -> list[tuple[str, float]]:
    return [
        (f"{name}[{at}]" if np.ndim(values) else name, float(value))
        for name, values in fit.parameters.items()
        for at, value in enumerate(np.ravel(values))
    ]


def _exponentiated(summary: Summary, fit: Fit) -> Summary:
    """Intervals pass through the exponential, and standard errors by the delta method."""
    link = "logit" if fit.theta.ndim == 2 else link_of(fit.model.cost)
    ratio = RATIO_NAMES.get(link, "exp(coefficient)")
    with np.errstate(all="ignore"):
        theta = np.exp(summary.theta)
        notes = [f"Shown as they are, and not as ratios: {', '.join(fit.parameters)}."]
        notes = [*summary.notes, *notes * bool(fit.parameters)]
        summary = attrs.evolve(summary, theta=theta, ratio=ratio, notes=notes, plain=summary)
        if summary._factor is None or summary.intervals is None:
            return summary
        return attrs.evolve(
            summary,
            standard_errors=theta * summary.standard_errors,
            intervals=np.exp(summary.intervals),
            factor=summary._factor * theta.reshape(-1, 1),
        )


def _heading(fit: Fit) -> str:
    rows = fit.problem.rows
    size = f"{rows.count:,} rows"
    if fit.dataset.trials:
        size += f" of {rows.total_weight:,.0f} trials"
    elif fit.dataset.counted:
        size += f" counting as {rows.total_weight:,.0f}"
    target = fit.model.target_name
    if fit.classes and fit.model.cost.traits.target == "binary" and fit.classes != (0, 1):
        target += f"={fit.classes[-1]}"
    elif fit.classes and fit.theta.ndim == 2 and not fit.theta[:, 0].any():
        target += f" (baseline {fit.classes[0]})"
    return f"{target}: {fit.cost_name} on {size}, {fit.status}"


def _notes_on_absent_errors(fitted: Fitted, covariance: Covariance) -> list[str]:
    information, layout, notes = covariance.information, fitted.problem.layout, []
    kept, covered = information.kept[layout.reported], information.covered[layout.reported]
    if redundant := [fitted.fit.names[at] for at in np.flatnonzero(~kept)]:
        listed = first_few(redundant, MAX_LISTED)
        notes.append(
            f"Redundant columns have no standard errors ({listed}); the others' are those of the "
            "model without them."
        )
    if len(omitted := np.flatnonzero(kept & ~covered) + layout.reported.start - layout.intercept):
        why = "too many, or too collinear," if information.tied else "too many"
        features = (layout.features[at] for at in omitted if at >= 0)
        categories = dict.fromkeys(own.category or own.term or own.name for own in features)
        notes.append(
            f"The {len(omitted):,} levels of {first_few(categories, MAX_LISTED)} are {why} to "
            "get standard errors. The other coefficients' errors allow for them."
        )
    return notes
