"""Sums and products that keep their rounding errors, for about twice double precision.

`longdouble` would be simpler, but it is plain double on Windows and Apple silicon.
"""

import numpy as np

from gradfit import Array

Pair = tuple[Array, Array]


def exact_sum(a: Array, b: Array) -> Pair:
    """a + b rounded, and its rounding error (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def exact_product(a: Array, b: Array) -> Pair:
    """a × b rounded, and its rounding error (Dekker)."""
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: Array) -> Pair:
    spread = 134_217_729.0 * a
    high = spread - (spread - a)
    return high, a - high


def add_pairs(left: Pair, right: Pair) -> Pair:
    high, error = exact_sum(left[0], right[0])
    return exact_sum(high, error + left[1] + right[1])


def dot(matrix: Array, vector: Pair) -> Pair:
    """Σᵢ matrix[i] × vector[i]."""
    terms, errors = exact_product(matrix, vector[0][:, None])
    # Adding and subtracting a large power of 2 rounds the terms so coarsely that their sum is
    # exact (Rump, Ogita and Oishi). What that leaves is tiny, and is treated the same way.
    room, sums = 2.0 ** (len(terms) + 2).bit_length(), []
    large = np.ldexp(room, np.frexp(np.abs(terms).max(axis=0))[1])
    for power in (large, large * room * 2.0**-53):
        coarse = (terms + power) - power
        sums.append(coarse.sum(axis=0))
        terms = terms - coarse
    high, low = exact_sum(*sums)
    return exact_sum(high, low + (terms + errors).sum(axis=0) + vector[1] @ matrix)
