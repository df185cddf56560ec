"""Products of columns, in which the levels of a large category stay codes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.core.matrix import Array, Matrix
from gradfit.numerics.matrices import Coded, Dense, parts_of, stack

# With fewer levels than this, products with an array are quicker than sums by level.
FEWEST_CODED = 32


def large_categories(matrix: Matrix) -> list[tuple[Coded, Any]]:
    """The parts whose products are stored as codes, with their positions."""
    coded = ((part, at) for part, at in parts_of(matrix) if isinstance(part, Coded))
    return [(part, at) for part, at in coded if len(at) >= FEWEST_CODED]


class Products:
    """Multiplies the columns that each term lists, in matrices that are stored as `like` is."""

    def __init__(self, terms: Sequence[Sequence[int]], like: Matrix) -> None:
        spans = [at.tolist() for _, at in large_categories(like)]
        levels = {j: (n, code) for n, span in enumerate(spans) for code, j in enumerate(span, 1)}
        self._numbers = np.delete(np.arange(like.shape[1]), list(levels))
        number = {j: at for at, j in enumerate(self._numbers.tolist())}
        # Terms that differ only in their levels make one coded part.
        groups = defaultdict(list)
        for position, term in enumerate(terms):
            own = sorted(levels[j] for j in term if j in levels)
            key = tuple(number[j] for j in term if j in number), tuple(n for n, _ in own)
            groups[key].append((position, *(code for _, code in own)))
        self._groups = {key: np.array(rows).T for key, rows in groups.items()}

    def __call__(self, matrix: Matrix) -> Matrix:
        x, categories = matrix.columns(self._numbers).toarray(), large_categories(matrix)
        parts: list[Matrix] = []
        for (numbers, chosen), (_, *wanted) in self._groups.items():
            own = [categories[n][0] for n in chosen]
            factors = [x[:, j] for j in numbers] + [p.values for p in own if p.values is not None]
            values = math.prod(factors, start=np.ones(len(x)))
            coded = own and _coded(own, wanted, values if factors else None)
            parts.append(coded or Dense(values[:, None]))
        return stack(parts, [group[0] for group in self._groups.values()])


def _coded(categories: Sequence[Coded], wanted: Sequence[Any], values: Array | None) -> Coded:
    """A column for each `wanted` set of the categories' codes."""
    sizes, width = [part.shape[1] + 1 for part in categories], len(wanted[0])
    columns = np.zeros(sizes, np.intp)
    columns[tuple(wanted)] = np.arange(1, width + 1)
    return Coded(columns[tuple(part.codes for part in categories)], width, values)
