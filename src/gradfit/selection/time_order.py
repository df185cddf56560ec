"""Whether the rows' dates allow folds that go forward in time."""

import functools

import numpy as np

from gradfit.core.blocks import Block
from gradfit.core.errors import InputError
from gradfit.core.matrix import Array, Positions
from gradfit.core.rows import Rows
from gradfit.terms import Dataset
from gradfit.terms.encoding import Input
from gradfit.terms.levels import level_days
from gradfit.terms.model_matrix import codes_of, spans_of

# Past this correlation with their place, dates are in order but for a few rows.
CLEAR_TREND = 0.9


def check_time_order(dataset: Dataset, rows: Rows) -> list[str]:
    """Refuse rows that run back in time, and give a note if time keeps starting again.

    A date that is in no order, such as one of birth, says nothing of the rows' times.
    """
    inputs, trends, in_runs = dataset.encoding.inputs, {}, []
    for column, span in zip(inputs, spans_of(inputs), strict=True):
        if column.kind != "date" and not level_days(column.levels):
            continue
        if len(np.unique(sample := _dates(column, span, rows.sample(2000)))) < 2:
            continue
        ranks = np.sort(sample).searchsorted(sample)
        net, moves = _steps(sample)
        trend = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] * (len(ranks) >= 20)
        trends[column.name] = np.sign(net) if abs(net) == moves else trend
        net, moves = rows.sweep(functools.partial(_block_steps, column, span))
        if abs(net) > 3 * moves**0.5:  # far more steps go one way than chance would give
            in_runs.append(column.name)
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
        for name in in_runs
        if rising <= CLEAR_TREND
    ]


def _dates(column: Input, span: Positions, block: Block) -> Array:
    """The rows' days, less those that were filled in."""
    if not column.levels:
        days = block.matrix.columns(span).toarray()[:, 0]
        return np.asarray(days[days != column.fill])
    known = level_days(column.levels)
    days = np.array(
        [np.nan if own == column.fill else known.get(own, np.nan) for own in column.levels]
    )
    days = days[codes_of(block.matrix, span) - (not column.baseline)]
    return np.asarray(days[~np.isnan(days)])


def _block_steps(column: Input, span: Positions, block: Block) -> tuple[float, float]:
    return _steps(_dates(column, span, block))


def _steps(days: Array) -> tuple[float, float]:
    """The steps forward in time less those back, and the two together."""
    ways = np.sign(np.diff(days))
    return ways.sum(), np.abs(ways).sum()
