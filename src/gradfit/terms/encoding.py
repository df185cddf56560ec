"""From new rows to a fitted model's numeric inputs."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import attrs
import numpy as np

from gradfit.core.matrix import Array, Matrix
from gradfit.terms.arrays import block_rows, encoded_matrix
from gradfit.terms.schema import Schema

T = TypeVar("T")


@attrs.frozen
class Encoding(Schema):
    """A `Schema` that encodes new rows. A missing value or an unseen level is refused."""

    def encode(self, x: Any) -> Array:
        """The numeric inputs of new rows as an array, with a column for each level."""
        return attrs.evolve(self, shift=None).encode_rows(x)[0].toarray()

    def encode_rows(
        self, x: Any, offset: Any = None, exposure: Any = None
    ) -> tuple[Matrix, Array | None]:
        """The numeric inputs of new rows, and what is added to their linear predictions."""
        (first, *others), offsets = zip(*self.map_rows(_both, x, offset, exposure), strict=True)
        return first.joined(others), None if offsets[0] is None else np.concatenate(offsets)

    def row_weights(self, x: Any, sample_weight: Any) -> Array:
        """A weight for each new row, from a number, a column's name or a vector paired with x."""
        from gradfit.terms.new_rows import read_weights

        return read_weights(self, x, sample_weight)

    def map_rows(
        self,
        work: Callable[[Matrix, Array | None], T],
        x: Any,
        offset: Any = None,
        exposure: Any = None,
        cells: int = 0,
    ) -> Iterator[T]:
        """`work(inputs, offset)` for one or more blocks, where the rows are.

        `cells` is the most numbers that `work` holds for a row.
        """
        unshifted = offset is None and exposure is None and not self.shift
        if unshifted and (matrix := encoded_matrix(self, x)) is not None:
            size = block_rows(max(cells, matrix.cells), matrix.shape[1])
            starts = range(0, max(matrix.shape[0], 1), size)
            return (work(matrix.take(slice(at, at + size)).loaded(), None) for at in starts)
        from gradfit.terms.new_rows import map_new_rows

        return map_new_rows(self, x, offset, exposure, cells, work)


def _both(inputs: Matrix, offset: Array | None) -> tuple[Matrix, Array | None]:
    return inputs, offset
