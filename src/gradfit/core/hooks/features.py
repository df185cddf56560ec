"""The hooks of a feature map."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, Protocol

from gradfit.core.layout import Feature
from gradfit.core.markers import hookspec
from gradfit.core.matrix import Array, Matrix
from gradfit.core.rows import Rows


class FeatureMapHooks(Protocol):
    """Feature maps chain in the order given. Only `map_features` is required."""

    @hookspec
    def choose_features(self, features: Sequence[Feature]) -> Sequence[int] | None:
        """The positions of the columns that it takes, or None for all. Others are unchanged."""

    @hookspec
    def learn_features(
        self, rows: Rows, features: Sequence[Feature], intercept: bool, notes: list[str]
    ) -> Any:
        """What the map needs from the training rows, as JSON data. It comes back as `learnt`."""

    @hookspec
    def map_features(self, x: Array, matrix: Matrix, learnt: Any) -> Array | Matrix:
        """The new columns for a block of rows. Each row's result depends on that row alone.

        Ask for `x`, an array, or for `matrix`, the same columns with categories kept as codes.
        """

    @hookspec
    def name_features(
        self, names: Sequence[str], features: Sequence[Feature], learnt: Any
    ) -> Sequence[str | Feature]:
        """The names of the new columns."""

    @hookspec
    def shift_features(
        self, centre: Sequence[Fraction], learnt: Any
    ) -> Iterable[tuple[int, int | None, Fraction]]:
        """Write the features of `x - centre` exactly in terms of the features of `x`.

        Each `(i, j, c)` adds `c` times feature `j` (or 1, for None) to shifted feature `i`. It
        lets a solver work in centred inputs, which keeps powers of large numbers accurate.
        """
