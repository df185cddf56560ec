"""Powers and products of the inputs."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

import attrs
import numpy as np

import gradfit
from gradfit import Array, Feature, options

# Its columns are dense, so the solver needs their square.
MAX_COLUMNS = 5_000
# Each term lists the inputs that it multiplies: [0, 0, 1] is a^2*b.
Terms = list[list[int]]


@attrs.frozen
class Polynomial:
    """Every power and product of the inputs up to a total degree.

    The indicators of one category are never squared or multiplied together.

    Attributes:
        degree: The highest total degree.
        cross_terms: Whether to include products of different inputs.
    """

    degree: int = attrs.field(default=2, validator=options.whole(1, MAX_COLUMNS))
    cross_terms: bool = attrs.field(default=True, validator=options.flag)

    @gradfit.hookimpl
    def learn_features(self, features: Sequence[Feature]) -> Terms:
        terms = list(itertools.islice(self._terms(features), MAX_COLUMNS + 1))
        if len(terms) > MAX_COLUMNS:
            raise gradfit.InputError(
                f"Polynomial: degree {self.degree} in {len(features)} inputs makes more than the "
                f"limit of {MAX_COLUMNS:,} columns."
            )
        return terms

    def _terms(self, features: Sequence[Feature]) -> Iterator[list[int]]:
        previous: Terms = [[]]
        for _ in range(self.degree):
            current = []
            for term in previous:
                taken = {features[j].category for j in term} - {None}
                first = term[-1] if term else 0
                for j in range(first, len(features) if self.cross_terms or not term else first + 1):
                    if features[j].category not in taken:
                        current.append([*term, j])
                        yield current[-1]
            previous = current

    @gradfit.hookimpl
    def map_features(self, x: Array, learnt: Terms) -> Array:
        mapped = np.empty((len(x), len(learnt)), order="F")
        columns: dict[tuple[int, ...], Array | float] = {(): 1.0}
        for column, term in zip(mapped.T, learnt, strict=True):
            columns[tuple(term)] = np.multiply(
                columns[tuple(term[:-1])], x[:, term[-1]], out=column
            )
        return mapped

    @gradfit.hookimpl
    def name_features(self, features: Sequence[Feature], learnt: Terms) -> list[str | Feature]:
        def name(term: list[int]) -> str:
            powers = Counter(term).items()
            return "*".join(features[j].name + (f"^{k}" if k > 1 else "") for j, k in powers)

        return [features[term[0]] if len(term) == 1 else name(term) for term in learnt]

    @gradfit.hookimpl
    def shift_features(
        self, centre: Sequence[Fraction], learnt: Terms
    ) -> Iterator[tuple[int, int | None, Fraction]]:
        position = {tuple(term): at for at, term in enumerate(learnt)}
        for at, term in enumerate(learnt):
            powers = Counter(term)
            for lowered in itertools.product(*[range(power + 1) for power in powers.values()]):
                factor, raw = Fraction(1), []
                for (j, power), kept in zip(powers.items(), lowered, strict=True):
                    factor *= math.comb(power, kept) * (-centre[j]) ** (power - kept)
                    raw += [j] * kept
                yield at, position.get(tuple(raw)), factor
