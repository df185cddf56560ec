"""The `columns` option that the feature maps share."""

from collections.abc import Sequence
from typing import Any

import gradfit

Names = tuple[str, ...] | None


def as_names(given: Any) -> Names:
    if given is None:
        return None
    several = isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 1
    names = tuple(given) if several else (given,)
    if not names or not all(isinstance(name, str) for name in names):
        raise gradfit.InputError(f"columns must be a name or a list of names, not {given!r}.")
    return names


def chosen(features: Sequence[gradfit.Feature], names: Names, owner: str) -> list[int]:
    """A column's product with one that is not named is taken only if it has no term of its own."""
    if names is None:
        return list(range(len(features)))
    taken: set[int] = set()
    for name in names:
        found = {int(j): features[j] for j in gradfit.select_features(features, [name], owner)}
        taken.update(
            [j for j, f in found.items() if name not in f.columns or set(f.columns) <= set(names)]
            or found
        )
    return sorted(taken)
