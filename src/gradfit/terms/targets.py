"""Inferring the kind of target from its values: a number, two classes or more."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.core.errors import InputError
from gradfit.core.values import TargetKind
from gradfit.display import first_few
from gradfit.naming import tidy

DEFAULT_COSTS = {"number": "squared_error", "binary": "logistic", "classes": "multinomial"}


class Target(NamedTuple):
    """`classes` holds the labels in order, if the fit uses their indices in place of them."""

    kind: TargetKind
    classes: tuple[Any, ...] | None = None
    notes: tuple[str, ...] = ()


def few_values(y: NDArray[Any]) -> set[float]:
    """The distinct numbers if there are at most two, or else at least three of them."""
    first = {value for value in set(y[:12].tolist()) if value == value}
    if len(first) > 2 or not len(y) or sum(np.count_nonzero(y == v) for v in first) == len(y):
        return first
    low, high = np.fmin.reduce(y), np.fmax.reduce(y)
    between = (y > low) & (y < high)
    found = [low, high, y[between.argmax()]] if between.any() else [low, high]
    return {value.item() for value in found if value == value}


def numeric_target(name: str, values: Collection[float], wanted: TargetKind | None) -> Target:
    """For a cost over classes `values` holds every distinct one. For others, a few will do."""
    if wanted == "number" or (wanted is None and len(values) > 2):
        return Target("number")
    labels = tuple(map(tidy, sorted(values)))
    if wanted in ("classes", "ordered"):
        return labelled_target(name, labels, wanted)
    if wanted is None and labels == (0, 1):
        note = f"{name!r} holds only 0 and 1, so the cost is logistic; name another to change that."
        return Target("binary", labels, (note,))
    if wanted is None:
        return Target("number")
    if set(labels) <= {0, 1}:
        return Target("binary", (0, 1))
    if len(labels) == 2 and (labels[0] < 0 or labels[1] > 1) and np.isfinite(labels).all():
        return labelled_target(name, labels, wanted)
    return Target("binary")


def labelled_target(name: str, labels: Sequence[Any], wanted: TargetKind | None) -> Target:
    """`labels` are in order."""
    if len(labels) < 2:
        raise InputError(
            f"The target {name!r} is {labels[0]!r} in every row, and a fit needs two classes."
        )
    if wanted in ("classes", "ordered") or (wanted is None and len(labels) > 2):
        return Target(wanted or "classes", tuple(labels))
    if len(labels) > 2:
        shown = first_few((repr(label)[:40] for label in labels), 4)
        raise InputError(
            f"The target {name!r} has {len(labels):,} labels ({shown}), but the cost takes "
            f"{'two' if wanted == 'binary' else 'numbers'}. Use the multinomial cost, or another "
            "target."
        )
    no, yes = labels
    note = f"In {name!r}, {yes!r} is the positive class (1) and {no!r} the other (0)."
    return Target(wanted or "binary", (no, yes), (note,))
