"""Whether the rows' dates allow folds that go forward in time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Positions
from gradfit.core.rows import Rows
from gradfit.terms import Dataset
from gradfit.terms.encoding import Input
from gradfit.terms.levels import level_days
from gradfit.terms.model_matrix import codes_of, spans_of

# Past this correlation between their rank and the row number, dates clearly rise or fall.
CLEAR_TREND = 0.9
# Dates are in order if sorting moves the median row by less than this share of the row count.
IN_ORDER = 0.02

DateReader = Callable[[Block], Array]


def check_time_order(dataset: Dataset, rows: Rows, index: Any = None) -> list[str]:
    """Refuse rows in reverse time order, and give a note if dates restart, as in a panel.

    A date that is in no order, such as one of birth, says nothing of the rows' times. `index` is
    that of a pandas frame.
    """
    inputs, readers, trends = dataset.encoding.inputs, {}, {}
    for column, span in zip(inputs, spans_of(inputs), strict=True):
        if not (read := _date_reader(column, span)):
            continue
        if len(np.unique(sample := read(rows.sample(2000)))) < 2:
            continue
        ranks = np.sort(sample).searchsorted(sample)
        net, moves = _steps(sample)
        trend = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] * (len(ranks) >= 20)
        if not (_is_in_order(sample) or _is_in_order(sample[::-1])):
            readers[column.name] = read
        trends[column.name] = np.sign(net) if abs(net) == moves else trend
    dated = getattr(index, "inferred_type", "") in ("datetime64", "date", "period")
    if dated and index.nunique() > 1:
        trends["index"] = index.is_monotonic_increasing - index.is_monotonic_decreasing
    if not trends:
        return []
    rising, falling = max(trends.values()), min(trends, key=trends.__getitem__)
    if -trends[falling] > max(CLEAR_TREND, rising):
        raise InputError(
            f"The rows run from the latest {falling!r} to the earliest, so a forward split "
            "would learn from the future. Put the oldest rows first."
        )
    return [
        f"{name!r} is in order only within runs of rows, as in a panel listed unit by unit. If it "
        "is the rows' time, the folds learn from the future: sort the rows by it."
        for name, read in readers.items()
        if _is_in_runs(rows, read)
    ]


def _date_reader(column: Input, span: Positions) -> DateReader | None:
    """If the column holds dates, a function that gives a block's days, without imputed ones."""
    if column.kind == "date":
        return functools.partial(_stored_days, span, column.fill)
    if not (known := level_days([own for own in column.levels if own != column.pool])):
        return None
    days = [np.nan if own == column.fill else known.get(own, np.nan) for own in column.levels]
    return functools.partial(_coded_days, span, np.array(days), int(not column.baseline))


def _stored_days(span: Positions, fill: float | str | None, block: Block) -> Array:
    days = block.matrix.columns(span).toarray()[:, 0]
    return np.asarray(days[days != fill])


def _coded_days(span: Positions, by_level: Array, first_code: int, block: Block) -> Array:
    days = by_level[codes_of(block.matrix, span) - first_code]
    return np.asarray(days[~np.isnan(days)])


def _is_in_order(days: Array) -> bool:
    moves = np.abs(days.argsort(kind="stable") - np.arange(len(days)))
    return bool(np.median(moves) < IN_ORDER * len(days))


def _is_in_runs(rows: Rows, read: DateReader) -> bool:
    """Whether far more steps go one way than chance would give. A sample would miss short runs."""
    net, moves = rows.sweep(lambda block: _steps(read(block)))
    return bool(abs(net) > 3 * moves**0.5)


def _steps(days: Array) -> tuple[float, float]:
    """The number of steps forward in time minus those back, and the total of both."""
    ways = np.sign(np.diff(days))
    return ways.sum(), np.abs(ways).sum()
