"""Products of columns, with those that involve a category kept as codes."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit import Matrix
from gradfit.numerics import Coded, Dense, parts_of, stack

Term = tuple[int, ...]
# A product with this few columns takes no more memory or time as an array than as codes.
FEW_COLUMNS = 4


def products(matrix: Matrix, terms: Sequence[Sequence[int]]) -> Matrix:
    """Each term lists the columns to multiply. Its prefix `term[:-1]` must come before it."""
    # A factor is a block of coded columns or one other column, keyed by its first column.
    factors: dict[int, tuple[Any, Any]] = {}
    owners = np.arange(matrix.shape[1])
    for part, at in parts_of(matrix):
        if isinstance(part, Coded):
            factors[at[0]] = part.codes, 1.0 if part.values is None else part.values
            owners[at] = at[0]
        else:
            factors.update((j, (1, x)) for j, x in zip(at.tolist(), part.toarray().T, strict=True))
    plan = _plan(tuple(map(tuple, terms)), tuple(owners.tolist()))
    coded = {j for j, (codes, _) in factors.items() if not isinstance(codes, int)}
    numbers = [positions[0] for key, (positions, _) in plan.items() if coded.isdisjoint(key)]
    dense = np.empty((matrix.shape[0], len(numbers)), order="F")
    parts: list[Matrix] = [Dense(dense)]
    places, unfilled = [np.array(numbers, np.intp)], iter(dense.T)
    made: dict[Term, tuple[Any, Any]] = {(): (1, 1.0)}
    for key, (positions, table) in plan.items():
        (codes, values), (last_codes, last_values) = made[key[:-1]], factors[key[-1]]
        if coded.isdisjoint(key):
            made[key] = 1, np.multiply(values, last_values, out=next(unfilled))
            continue
        codes, values = made[key] = table[codes, last_codes].astype(np.intp), values * last_values
        own = Coded(codes, len(positions), values if np.ndim(values) else None)
        parts.append(own if len(positions) > FEW_COLUMNS else Dense(own.toarray()))
        places.append(np.array(positions))
    return stack(parts, places) if coded else parts[0]


@functools.lru_cache(maxsize=4)
def _plan(terms: tuple[Term, ...], owners: Term) -> dict[Term, tuple[list[int], Any]]:
    """For each product of factors: its terms' positions, and a table that gives a row's code from
    its code in the product without the last factor and its code in that factor."""
    sizes, levels = defaultdict[int, int](int), []
    for owner in owners:
        sizes[owner] += 1
        levels.append(sizes[owner])
    members, codes = defaultdict[Term, list[int]](list), dict[Term, int]({(): 1})
    for at, term in enumerate(terms):
        positions = members[tuple(owners[j] for j in term)]
        positions.append(at)
        codes[term] = len(positions)
    plan = {}
    for key, positions in members.items():
        table = np.zeros((len(members.get(key[:-1], [0])) + 1, sizes[key[-1]] + 1), np.int16)
        for code, at in enumerate(positions, 1):
            table[codes[terms[at][:-1]], levels[terms[at][-1]]] = code
        plan[key] = positions, table
    return plan
