"""Which coefficients and rows to show, when there are too many to read."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from gradfit.api.result import Result
from gradfit.core.values import Array
from gradfit.display import Cells, ResultTable
from gradfit.inference import Summary

MOST_SHOWN = 60
MOST_INFLUENTIAL = 5


def coefficient_names(result: Result) -> list[str]:
    """A name for each part of θ, flattened. With a column for each class it is `class: name`."""
    if result.theta.ndim == 1:
        return result.names
    return [f"{label}: {name}" for name in result.names for label in result.classes or ()]


def column_moments(result: Result) -> tuple[Array, Array]:
    """The mean and standard deviation of the column behind each name, the intercept's too."""
    layout, (mean, spread) = result.problem.layout, result.problem.rows.moments
    mean = np.concatenate([[1.0] * layout.intercept, mean])
    spread = np.concatenate([[0.0] * layout.intercept, spread])
    return mean[layout.reported], spread[layout.reported]


def influence(result: Result) -> Array:
    """How far each name's column moves the linear prediction, whatever its units."""
    size = np.abs(result.theta) if result.theta.ndim == 1 else np.ptp(result.theta, axis=1)
    with np.errstate(all="ignore"):
        return np.asarray(size * column_moments(result)[1])


def largest(result: Result, count: int) -> NDArray[np.intp]:
    """The positions, in order, of the first name and the most influential others."""
    if len(result.names) <= count:
        return np.arange(len(result.names))
    return np.sort(np.append(0, 1 + np.argsort(-influence(result)[1:], kind="stable")[: count - 1]))


def answer_in_brief(table: ResultTable, said: Sequence[str]) -> tuple[str, Cells, list[str]]:
    """An answer's heading, cells and the notes not yet `said`. Diagnostics keep the worst rows."""
    if "cooks_distance" in table.columns:
        key = "cooks_distance" if np.isfinite(table.cooks_distance).any() else "residuals"
        rows = np.argsort(-np.abs(table.columns[key]), kind="stable")[:MOST_INFLUENTIAL]
        by = "residuals" if key == "residuals" else "Cook's distances"
        heading, columns = f"{table.heading}: the largest {by}", table.columns.items()
        kept = {name: values[rows] for name, values in columns}
        table = ResultTable(heading, [table.names[at] for at in rows], kept, table.notes)
    notes = [note for note in table.notes if note not in said]
    if len(table) > MOST_SHOWN:
        notes.append(f"These are the first {MOST_SHOWN} of {len(table):,} rows. --json has all.")
    return table.heading, table.table(slice(MOST_SHOWN)), notes


def shortened(result: Result, summary: Summary) -> tuple[Summary, list[str]]:
    """A summary with few enough rows to read, and a note if any were left out."""
    total = len(result.names)
    rows = largest(result, max(MOST_SHOWN // (result.problem.layout.classes or 1), 10))
    if len(rows) == total:
        return summary, []
    arrays = {k: getattr(summary, k) for k in ("theta", "standard_errors", "intervals", "p_values")}
    kept = {key: array[rows] for key, array in arrays.items() if array is not None}
    note = (
        f"The table has {len(rows)} of the {total:,} terms: the first, and those that move the "
        "prediction most. `gradfit fit --json` and `result.theta` have them all."
    )
    return attrs.evolve(summary, names=[result.names[at] for at in rows], **kept), [note]
