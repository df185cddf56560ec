"""Learning a category's levels from a tally of its column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.matrix import Positions
from gradfit.tables.names import listed, quoted
from gradfit.terms.counting import Tally
from gradfit.terms.levels import match_levels, merge_levels, sort_levels
from gradfit.terms.options import DataOptions
from gradfit.terms.readers import Reader

POOL = "(other)"


class Levels(NamedTuple):
    """A category's levels, in order.

    Attributes:
        positions: The level of each value in the tally.
        commonest: The position of the level that has the most weight.
        absent: The listed levels that no row has.
    """

    names: list[str]
    positions: Positions
    commonest: int
    pool: str | None
    absent: list[str]
    notes: list[str]

    def require_listed(self, column: str) -> None:
        """A slip in a listed level would change the baseline or the order unnoticed."""
        for word in self.absent:
            hint = did_you_mean(word, self.names[:1000]) or f" It has {listed(self.names)}."
            raise InputError(
                f"levels lists {quoted(word)}, which is in no row of {column!r}.{hint}"
            )


def learn_levels(
    reader: Reader,
    tally: Tally,
    first: Sequence[str],
    options: DataOptions,
    from_file: bool,
    pools: bool = True,
) -> Levels:
    """The levels that are listed come `first`, and are never pooled."""
    name, merges, notes = reader.name, options.level_case == "merge", []
    words = reader.spellings(tally.values)
    weights = dict(zip(words, tally.weights.tolist(), strict=True))
    merged = merge_levels(name, weights, options.level_case, from_file)
    in_order = reader.column.ordered or (reader.column.kind != "text" and not reader.levelled)
    names = list(merged) if in_order else sort_levels(merged)
    if merges and (twins := sorted(weights.keys() - merged.keys())):
        notes.append(f"In {name!r}, {listed(twins)} joined levels that differ only in case.")
    found = match_levels(first, names, merges) if first else []
    leading = [names[at] for at in dict.fromkeys(found) if at is not None]
    names = list(dict.fromkeys([*leading, *names])) if leading else names
    positions, pool = np.array(match_levels(words, names, merges), np.intp), None
    if pools and options.rare_levels:
        rare = np.bincount(positions, tally.rows) < options.rare_levels
        rare[: len(leading)] = False
        if rare.any():
            pool, pooled = POOL, [names[at] for at in np.flatnonzero(rare)]
            names = [names[at] for at in np.flatnonzero(~rare)]
            while pool in names:
                pool = f"({pool})"
            positions = np.where(rare, len(names), np.cumsum(~rare) - 1)[positions]
            names.append(pool)
            notes.append(
                f"In {name!r}, {pool!r} pools the {len(pooled):,} level{'s' * (len(pooled) > 1)} "
                f"of under {options.rare_levels:,} rows ({listed(pooled, 3)}), and any new one."
            )
    commonest = int(np.bincount(positions, tally.weights).argmax())
    absent = [word for word, at in zip(first, found, strict=True) if at is None]
    return Levels(names, positions, commonest, pool, absent, notes)
