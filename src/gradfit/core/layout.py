"""Which entries of θ belong to which term, class or parameter of the cost."""

import bisect
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.matrix import Array, Positions


class Feature(NamedTuple):
    """One column that θ multiplies.

    Attributes:
        category: For the indicator of a level, the name of its category.
        term: The term that it shares with others, such as a spline, if that is not its category.
        columns: The user's columns that it is made from, if it is not simply one of them.
        unit: What a step of 1 in it is, such as "standard deviation", if not the column's unit.
        absorbed: Whether it is fitted but not reported. Such features come last.
    """

    name: str
    category: str | None = None
    term: str | None = None
    columns: tuple[str, ...] = ()
    unit: str = ""
    absorbed: bool = False


def select_features(features: Sequence[Feature], names: Iterable[str], owner: str) -> Positions:
    """The positions of the features that have one of these as their name, term or column."""
    names = set(names)
    known = [{f.name, f.category, f.term, *f.columns} for f in features]
    for name in sorted(names.difference(*known)):
        hint = did_you_mean(name, filter(None, set().union(*known)))
        raise InputError(f"{owner}: The model has no column {name!r}.{hint}")
    return np.flatnonzero([not names.isdisjoint(own) for own in known])


def _floats(values: Any) -> Array:
    return np.array(values, dtype=np.float64)


@attrs.frozen(eq=False)
class Parameter:
    """A number or a vector of the cost's own, which is estimated with the coefficients.

    Attributes:
        start: A rough first value.
        kind: `real`, `positive`, or `cuts`: increasing thresholds that replace the intercept.
    """

    start: Array = attrs.field(converter=_floats)
    kind: Literal["real", "positive", "cuts"] = "real"

    @property
    def size(self) -> int:
        """Its number of entries in θ. The first cut is fixed at 0, as there is an intercept."""
        return self.start.size - (self.kind == "cuts")

    def at(self, free: Array) -> tuple[Array, Array]:
        """Its value and Jacobian, given its unconstrained entries of θ, which start at 0."""
        start = self.start.ravel()
        if self.kind == "cuts":
            gaps = np.diff(start) * np.exp(free)
            return np.append(0.0, gaps.cumsum()), np.tri(len(start), len(gaps), -1) * gaps
        if self.kind == "positive":
            value = unit = start * np.exp(free)
        else:
            unit = np.where(start == 0, 1.0, np.abs(start))
            value = start + unit * free
        return value.reshape(self.start.shape), np.diag(unit)


@attrs.frozen(eq=False, slots=False)
class Layout:
    """θ has a row for the intercept, for each feature, and then for the cost's parameters.

    Attributes:
        classes: How many columns θ has, or 0 if it is a vector.
    """

    features: Sequence[Feature]
    intercept: bool
    classes: int = 0
    parameters: Mapping[str, Parameter] = attrs.Factory(dict)

    @functools.cached_property
    def width(self) -> int:
        """The number of coefficients for each class."""
        return self.intercept + len(self.features)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        size = self.width + sum(parameter.size for parameter in self.parameters.values())
        return (size, self.classes) if self.classes else (size,)

    @functools.cached_property
    def slopes(self) -> slice:
        """The rows of the features that are not absorbed."""
        features, reported = self.features, self.width - self.intercept
        if reported and features[-1].absorbed:
            reported = bisect.bisect_left(features, True, key=lambda feature: feature.absorbed)
        return slice(int(self.intercept), self.intercept + reported)

    @property
    def has_cuts(self) -> bool:
        return any(parameter.kind == "cuts" for parameter in self.parameters.values())

    @property
    def reported(self) -> slice:
        """The rows that a result shows. Absorbed effects or cuts stand in for the intercept."""
        hidden = self.has_cuts or self.slopes.stop < self.width
        return self.slopes if hidden else slice(0, self.width)

    @functools.cached_property
    def terms(self) -> dict[str, list[int]]:
        """The rows of each term, absorbed ones included."""
        terms: dict[str, list[int]] = {}
        for row, feature in enumerate(self.features, int(self.intercept)):
            terms.setdefault(feature.term or feature.category or feature.name, []).append(row)
        return terms

    def split(self, theta: Array) -> tuple[Array, dict[str, tuple[Array, Array]]]:
        """θ's coefficients, and each parameter's value with its Jacobian."""
        values, row = {}, self.width
        for name, parameter in self.parameters.items():
            values[name] = parameter.at(theta[row : row + parameter.size])
            row += parameter.size
        return theta[: self.width], values

    def reported_parameters(self, theta: Array) -> dict[str, Any]:
        """Each parameter's value, for a model whose coefficients are the `reported` ones."""
        return {
            name: (value - theta[0] if self.parameters[name].kind == "cuts" else value)[()]
            for name, (value, _) in self.split(theta)[1].items()
        }
