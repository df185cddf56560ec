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
    if names is None:
        return list(range(len(features)))
    return list(map(int, gradfit.select_features(features, names, owner)))
