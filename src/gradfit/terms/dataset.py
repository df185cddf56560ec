"""The rows of one fit, with what was learnt and assumed in making them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from gradfit.core.blocks import Source
from gradfit.core.rows import Keep
from gradfit.core.values import TargetKind
from gradfit.terms.encoding import Encoding
from gradfit.terms.formula import Named

# The side columns that hold the codes of `Dataset.clusters`, in order.
CLUSTER_SIDES = ("cluster", "cluster2")


@attrs.frozen(eq=False, kw_only=True)
class Dataset:
    """Numeric rows for a fit. Whether they are finite is checked during the first pass.

    Rows keep the numbers they have in the user's data: one that is dropped has zero weight.

    Attributes:
        target_kind: What the target looks like, or what the cost asked for.
        classes: The labels in order, if `y` holds their numbers.
        counted: Whether weights are numbers of repeated rows, not relative precisions.
        successes: Whether the user gave the shares of `trials` as numbers of successes.
        clusters: The name and the number of codes of `side["cluster"]`, then of `side["cluster2"]`.
        side_columns: The trials, and each side column of the cost's.
        drops_rows: Whether incomplete rows are dropped, and not refused.
        filled: Whether any missing input was filled in.
        rows_used: How many rows were not dropped, those of zero weight included.
        locate: Where the user finds the row with a given number.
        unfiltered: A fold's `source` before dropping the absorbed levels that have no optimum.
        relearn: What `learnt_from` calls, unless the inputs learnt nothing from the rows.
    """

    source: Source
    encoding: Encoding
    target_name: str = "y"
    target_units: Sequence[str] = ()  # of each column that the target is made from
    dated_target: bool = False
    weight_name: str = "sample_weight"
    only_trials: bool = False  # whether the rows have no weight but their trials
    offset_name: str = "offset"
    target_kind: TargetKind = "number"
    classes: tuple[Any, ...] | None = None
    counted: bool = False
    successes: bool = False
    clusters: tuple[tuple[str, int], ...] = ()
    side_columns: Mapping[str, Named] = attrs.Factory(dict)
    drops_rows: bool = False
    filled: bool = False
    rows_used: int
    rows_dropped: int = 0
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] = "row {}".format
    unfiltered: Source | None = None
    relearn: "Callable[[Dataset, Keep], Dataset] | None" = None

    @property
    def trials(self) -> bool:
        """Whether `y` holds shares of `side["trials"]`, which multiplies the weights."""
        return "trials" in self.side_columns

    def learnt_from(self, keep: Keep) -> "Dataset":
        """The same rows and classes, with levels and imputed values from the kept rows alone.

        `keep` picks rows by number. A level that they lack is encoded as their commonest.
        """
        return self if self.relearn is None else self.relearn(self, keep)
