"""Powers and products of the inputs."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

import attrs
import numpy as np

import gradfit
from gradfit import Array, Feature, Matrix, options
from gradfit_plugins.features.columns import Names, as_names, chosen
from gradfit_plugins.features.products import products

# Most columns are dense, so the solver's memory grows as the square of their number.
MAX_COLUMNS = 5_000
# Each term lists the inputs that it multiplies: [0, 0, 1] is a^2*b.
Terms = list[list[int]]


@attrs.frozen
class Polynomial:
    """Every power and product of the inputs up to a total degree.

    A column with only two values gets no powers, and one category's indicators no products.

    Attributes:
        degree: The highest total degree.
        cross_terms: Whether to include products of different inputs.
        columns: The columns to take. Left out, it takes all.
    """

    degree: int = attrs.field(default=2, validator=options.whole(1, MAX_COLUMNS))
    cross_terms: bool = attrs.field(default=True, validator=options.flag)
    columns: Names = attrs.field(default=None, converter=as_names)

    @gradfit.hookimpl
    def choose_features(self, features: Sequence[Feature]) -> list[int]:
        taken = chosen(features, self.columns, "Polynomial")
        multiplies = self.cross_terms and self.degree > 1 and len(taken) > 1
        return [j for j in taken if multiplies or not features[j].category]

    @gradfit.hookimpl
    def learn_features(
        self, rows: gradfit.Rows, features: Sequence[Feature], notes: list[str]
    ) -> Terms:
        # A term has at most one input from each group.
        groups: list[object] = [feature.category for feature in features]
        numbers = [j for j, group in enumerate(groups[:MAX_COLUMNS]) if not group]
        for j in two_valued(rows, numbers):
            groups[j] = j
            if self.degree > 1:
                notes.append(f"{features[j].name!r} has only two values, so it gets no powers.")
        terms = list(itertools.islice(self.terms(groups), MAX_COLUMNS + 1))
        if len(terms) > MAX_COLUMNS:
            raise gradfit.InputError(
                f"Polynomial: degree {self.degree} in {len(features)} inputs makes more than the "
                f"limit of {MAX_COLUMNS:,} columns."
            )
        return terms

    def terms(self, groups: Sequence[object]) -> Iterator[list[int]]:
        """Each product with at most one input from each group. Group None has no limit."""
        previous: Terms = [[]]
        for _ in range(self.degree):
            current = []
            for term in previous:
                taken = {groups[j] for j in term} - {None}
                first = term[-1] if term else 0
                for j in range(first, len(groups) if self.cross_terms or not term else first + 1):
                    if groups[j] not in taken:
                        current.append([*term, j])
                        yield current[-1]
            previous = current

    @gradfit.hookimpl
    def map_features(self, matrix: Matrix, learnt: Terms) -> Matrix:
        return products(matrix, learnt)

    @gradfit.hookimpl
    def name_features(self, features: Sequence[Feature], learnt: Terms) -> list[Feature]:
        def product(term: list[int]) -> Feature:
            powers = [(features[j], k) for j, k in Counter(term).items()]
            name = "*".join(_raised(own.name, own, k) for own, k in powers)
            shared = "*".join(_raised(f.term or f.category or f.name, f, k) for f, k in powers)
            columns = dict.fromkeys(c for own, _ in powers for c in own.columns or [own.name])
            return Feature(name, None, None if shared == name else shared, tuple(columns))

        return [features[term[0]] if len(term) == 1 else product(term) for term in learnt]

    @gradfit.hookimpl
    def shift_features(
        self, centre: Sequence[Fraction], learnt: Terms
    ) -> Iterator[tuple[int, int | None, Fraction]]:
        position = {tuple(term): at for at, term in enumerate(learnt)}
        for at, term in enumerate(learnt):
            powers = Counter(term)
            for lowered in itertools.product(*[range(power + 1) for power in powers.values()]):
                above, below, raw = 1, 1, []  # whole numbers multiply far faster than fractions
                for (j, power), kept in zip(powers.items(), lowered, strict=True):
                    above *= math.comb(power, kept) * (-centre[j].numerator) ** (power - kept)
                    below *= centre[j].denominator ** (power - kept)
                    raw += [j] * kept
                yield at, position.get(tuple(raw)), Fraction(above, below)


def _raised(name: str, feature: Feature, power: int) -> str:
    is_product = "*" in name and len(feature.columns) > 1
    return name if power == 1 else f"({name})^{power}" if is_product else f"{name}^{power}"


def two_valued(rows: gradfit.Rows, columns: list[int]) -> list[int]:
    """Those of the columns that have only two values. A few rows rule most of them out."""
    if rows.count < 3:  # every column would qualify
        return []
    steps = np.count_nonzero(np.diff(np.sort(_values(columns, rows.sample(64)))), axis=1)
    if not (columns := [j for j, count in zip(columns, steps, strict=True) if count < 2]):
        return []
    rows = attrs.evolve(rows, cells=rows.cells + len(columns))  # they may be stored as codes
    found = rows.sweep(functools.partial(_few_values, columns), _merged)
    return [j for j, values in zip(columns, found, strict=True) if len(values) == 2]


def _few_values(columns: list[int], block: gradfit.Block) -> list[Array]:
    return [np.unique(values)[:3] for values in _values(columns, block)]


def _values(columns: list[int], block: gradfit.Block) -> Array:
    return block.matrix.columns(np.array(columns, np.intp)).toarray().T


def _merged(left: list[Array], right: list[Array]) -> list[Array]:
    return [np.union1d(a, b)[:3] for a, b in zip(left, right, strict=True)]
