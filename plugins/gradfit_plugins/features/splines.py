"""Smooth curves in each input."""

from collections.abc import Sequence
from typing import Any, TypedDict

import attrs
import numpy as np

import gradfit
from gradfit import Array, Feature, options
from gradfit.numerics import weighted_quantile
from gradfit_plugins.features.columns import Names, as_names, chosen

MAX_COLUMNS = 5_000
KNOT_SAMPLE_ROWS = 100_000


class Learnt(TypedDict):
    """Each input's knots, ends included (none if it passes through), and its first basis function.

    A full basis sums to 1, so its first function is dropped unless it must replace an intercept.
    """

    knots: list[list[float]]
    first: list[int]


@attrs.frozen
class Splines:
    """B-splines in each input, with knots at quantiles, and straight beyond the training range.

    Indicators and other inputs with only two values pass through unchanged.

    Attributes:
        knots: The number of interior knots.
        degree: The degree of each piece.
        columns: The columns to take. Left out, it takes all.
    """

    knots: int = attrs.field(default=4, validator=options.whole(0, 1000))
    degree: int = attrs.field(default=3, validator=options.whole(1, 5))
    columns: Names = attrs.field(default=None, converter=as_names)

    @gradfit.hookimpl
    def choose_features(self, features: Sequence[Feature]) -> list[int]:
        taken = chosen(features, self.columns, "Splines")
        for name in sorted({features[j].category or "" for j in taken} & {*(self.columns or ())}):
            raise gradfit.InputError(f"Splines: {name!r} is a category, so it has no curve.")
        return [j for j in taken if not features[j].category]

    @gradfit.hookimpl
    def learn_features(self, rows: gradfit.Rows, intercept: bool) -> Learnt:
        if rows.width * (self.knots + self.degree) > MAX_COLUMNS:
            raise gradfit.InputError(
                f"Splines: {self.knots} knots in {rows.width} inputs make more than the limit of "
                f"{MAX_COLUMNS:,} columns."
            )
        ends = rows.sweep(
            lambda block: np.array([-block.x.min(0), block.x.max(0)]), lambda a, b: np.maximum(a, b)
        )
        sample = rows.sample(KNOT_SAMPLE_ROWS)
        levels = np.linspace(0, 1, self.knots + 2)[1:-1]
        learnt = []
        for values, low, high in zip(sample.x.T, -ends[0], ends[1], strict=True):
            inside = values[(values > low) & (values < high)]
            knots = np.unique([low, *weighted_quantile(values, sample.weight, levels), high])
            # Ties merge knots. Use quantiles of the distinct values instead, if there are enough.
            if (
                len(knots) < self.knots + 2
                and len(inside := np.unique(inside)) >= self.knots + self.degree
            ):
                knots = np.unique([low, *weighted_quantile(inside, None, levels), high])
            learnt.append(knots.tolist() if len(inside) else [])
        first = [1] * len(learnt)
        if not intercept and any(learnt):
            first[[bool(knots) for knots in learnt].index(True)] = 0
        return {"knots": learnt, "first": first}

    @gradfit.hookimpl
    def map_features(self, x: Array, learnt: Learnt) -> Array:
        inputs = list(zip(x.T, learnt["knots"], learnt["first"], strict=True))
        widths = [
            len(knots) + self.degree - 1 - first if knots else 1 for _, knots, first in inputs
        ]
        columns, end = np.zeros((1 + sum(widths), len(x))), 1 + sum(widths)
        # A dropped basis function is written to the previous column, so fill from right to left.
        for (values, knots, first), width in zip(inputs[::-1], widths[::-1], strict=True):
            columns[end - 1] = 0.0 if knots else values
            end -= width
            if knots:
                piece, heights = _nonzero_splines(values, knots, self.degree)
                places = (piece + (end - first)) * len(x) + np.arange(len(x))
                for k, own in enumerate(heights):
                    columns.ravel()[k * len(x) :][places] = own
        return columns[1:].T

    @gradfit.hookimpl
    def name_features(self, features: Sequence[Feature], learnt: Learnt) -> list[Feature]:
        names = []
        for feature, knots, first in zip(features, learnt["knots"], learnt["first"], strict=True):
            pieces = range(first, len(knots) + self.degree - 1)
            shared = Feature("", None, feature.name, feature.columns or (feature.name,))
            own = [shared._replace(name=f"{feature.name}:spline{k}") for k in pieces]
            names += own if knots else [feature]
        return names


def _nonzero_splines(values: Array, knots: list[float], degree: int) -> tuple[Any, Array]:
    """Each value's piece, and the heights there of the degree + 1 B-splines that cover it.

    This is de Boor's recursion. scipy's version takes twice as long and is slow to import.
    """
    inside, inner = values.clip(knots[0], knots[-1]), np.array(knots[1:-1])
    if len(inner) < 64:  # counting is then quicker than searching
        piece = (inside >= inner[:, None]).sum(axis=0, dtype=np.int8).astype(np.intp)
    else:
        piece = np.searchsorted(inner, inside, "right")
    padded = np.array(knots[:1] * (degree - 1) + knots + knots[-1:] * (degree - 1))
    gaps = np.array([padded[k:].take(piece) for k in range(2 * degree)])
    gaps -= inside
    heights = np.ones((degree + 1, len(values)))
    for k in range(1, degree + 1):
        behind, ahead = gaps[degree - k : degree], gaps[degree : degree + k]
        shares = heights[:k] / (ahead - behind)
        heights[k] = 0.0
        np.multiply(ahead, shares, out=heights[:k])
        heights[1 : k + 1] -= behind * shares
    for beyond, width, k in (
        (values < inside, knots[1] - knots[0], 0),
        (values > inside, knots[-1] - knots[-2], degree - 1),
    ):
        if beyond.any():  # only the two outermost have a slope at an end
            heights[k : k + 2, beyond] += np.outer(
                [-1, 1], (values - inside)[beyond] * degree / width
            )
    return piece, heights
