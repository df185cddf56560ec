"""Standard errors for rows in time order, whose neighbours are correlated."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

import gradfit
from gradfit import Array, options
from gradfit.numerics import Dense, to_sparse

if TYPE_CHECKING:
    from gradfit.inference import GradientBlock, Gradients


@attrs.frozen
class NeweyWest:
    """Sandwich errors that allow for correlation between nearby rows, with Bartlett's weights.

    Attributes:
        lags: How many rows apart they may be. Left out, it is ⌊4 (n / 100)^(2/9)⌋ for n rows.
    """

    lags: int | None = attrs.field(default=None, validator=options.optional(options.whole(0)))

    @gradfit.hookimpl
    def gradient_variance(self, gradients: "Gradients") -> Array | str:
        count = gradients.count
        if gradients.counted:
            return "newey_west takes the rows in time order, and rows with counts have none"
        lags = int(4 * (count / 100) ** (2 / 9)) if self.lags is None else self.lags
        if lags >= count:
            raise gradfit.InputError(f"lags must be less than the {count:,.0f} rows, not {lags:,}.")
        gradients.notes.append(f"Errors allow for correlation between rows up to {lags:,} apart.")
        gradients.span = lags + 1
        whole = gradients.sweep(functools.partial(_segment, lags), functools.partial(_join, lags))
        return np.asarray(whole.variance * (count / (count - gradients.rank)))


class _Segment(NamedTuple):
    """Consecutive rows' variance, and their first and last gradients for lags across segments."""

    variance: Array
    head: Array
    tail: Array


def _segment(lags: int, rows: "GradientBlock") -> _Segment:
    values = rows.matrix.x if isinstance(rows.matrix, Dense) else to_sparse(rows.matrix)
    ends = values[:lags], _last(values, lags)
    head, tail = (end.copy() if isinstance(end, np.ndarray) else end.toarray() for end in ends)
    return _Segment(_bartlett(values, lags), head, tail)


def _join(lags: int, before: _Segment, after: _Segment) -> _Segment:
    across = _bartlett(np.vstack([before.tail, after.head]), lags)
    across -= _bartlett(before.tail, lags) + _bartlett(after.head, lags)
    return _Segment(
        before.variance + after.variance + across,
        np.vstack([before.head, after.head])[:lags],
        _last(np.vstack([before.tail, after.tail]), lags),
    )


def _last(values: Any, count: int) -> Any:
    return values[max(values.shape[0] - count, 0) :]


def _bartlett(values: Any, lags: int) -> Array:
    """Two rows d apart share lags + 1 − d windows of lags + 1 rows, which is Bartlett's weight."""
    if not isinstance(values, np.ndarray):  # many levels, which must stay sparse
        from scipy.sparse import diags_array

        count = values.shape[0]
        offsets, shape = -np.arange(lags + 1), (count + lags, count)
        windows = diags_array([1.0] * (lags + 1), offsets=offsets, shape=shape) @ values
        return np.asarray((windows.T @ windows).toarray() / (lags + 1))
    running = np.pad(values, [(lags + 1, lags), (0, 0)]).cumsum(axis=0)
    windows = running[lags + 1 :] - running[: -lags - 1]
    return np.asarray(windows.T @ windows / (lags + 1))
