"""The rows of one fit, with what was learnt and assumed in making them."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from gradfit.core.blocks import ArraySource, Block, Source
from gradfit.core.errors import InputError
from gradfit.core.values import Array, Feature, TargetKind


@attrs.frozen(kw_only=True)
class DataOptions:
    """The options about data that Python, specs and the command line share."""

    sample_weight: Any = None
    offset: Any = None


@attrs.frozen(eq=False)
class Encoding:
    """How new rows become the numeric inputs of a model."""

    features: tuple[Feature, ...]

    def encode(self, x: Any) -> Array:
        return np.asarray(x, dtype=np.float64).reshape(-1, len(self.features))


@attrs.frozen(eq=False, kw_only=True)
class Dataset:
    """Numeric rows for a fit. Whether they are finite is checked during the first pass.

    Attributes:
        target_kind: What the target looks like, or what the cost asked for.
        classes: The labels in order, if `y` holds their numbers.
        counted: Whether weights are numbers of repeated rows, not relative precisions.
        locate: Where the user finds the row with a given number. It is sent to workers.
    """

    source: Source
    encoding: Encoding
    target_name: str = "y"
    weight_name: str = "sample_weight"
    offset_name: str = "offset"
    target_kind: TargetKind = "number"
    classes: tuple[Any, ...] | None = None
    counted: bool = False
    rows_used: int
    rows_dropped: int = 0
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] = "row {}".format


def prepare(x: Any, y: Any, options: DataOptions, wanted: TargetKind | None) -> Dataset:
    """`wanted` is the kind of target that the named cost takes, or None if no cost is named."""
    x, y = np.asarray(x), np.asarray(y)
    x = x[:, None] if x.ndim == 1 else x
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if len(x) != len(y) or not len(y):
        raise InputError(f"x has {len(x)} rows and y has {len(y)}.")
    names = ["x"] if x.shape[1] == 1 else [f"x{j + 1}" for j in range(x.shape[1])]
    classes, kind = None, wanted or "number"
    if y.dtype.kind not in "iuf" or wanted == "classes":
        labels, y = np.unique(y, return_inverse=True)
        classes, kind = (
            tuple(labels.tolist()),
            wanted or ("binary" if len(labels) == 2 else "classes"),
        )
    elif (
        wanted != "number"
        and y[0] in (0, 1)
        and ((y == 0) | (y == 1)).all()
        and 0 < y.sum() < len(y)
    ):
        classes, kind = (0, 1), "binary"
    weight, offset = (
        None if v is None else np.asarray(v) for v in (options.sample_weight, options.offset)
    )
    return Dataset(
        source=ArraySource(Block(x, y, weight, offset, range(len(y)))),
        encoding=Encoding(tuple(map(Feature, names))),
        target_kind=kind,
        classes=classes,
        rows_used=len(y),
    )
