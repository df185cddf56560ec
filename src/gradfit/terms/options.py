"""The options about data that Python, specs and the command line share."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, get_args

import attrs
import numpy as np

from gradfit.core.errors import InputError, did_you_mean

# What a spec or a flag gives for an option that in Python also takes vectors or positions.
_COLUMN, _COLUMNS = {"kind": "column"}, {"kind": "columns"}


def _several(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _columns(given: Any) -> tuple[Any, ...]:
    """A vector of the rows' values, which `cluster` takes, would be read as positions."""
    columns = _several(given)
    if hasattr(given, "dtype") and len(set(columns)) < len(columns):
        raise InputError(
            "features, categorical and absorb take the names or positions of columns, not their "
            "values. Put the vector in the data as a column."
        )
    return columns


def _clusters(given: Any) -> tuple[Any, ...]:
    """Columns, each by name, by position or as a vector. A long list of labels is one vector."""
    if getattr(given, "nlevels", 1) > 1:  # a pandas MultiIndex
        return tuple(map(given.get_level_values, range(given.nlevels)))
    if getattr(given, "ndim", 1 + hasattr(given, "columns")) == 2:
        return tuple(given[c] for c in given.columns) if hasattr(given, "columns") else (*given.T,)
    if isinstance(given, list | tuple) and (len(given) <= 3 or np.ndim(given[0])):
        return tuple(given)
    return () if given is None else (given,)


def _levels(given: Any) -> dict[Any, tuple[Any, ...]]:
    if not isinstance(given, Mapping | None):
        raise InputError("levels takes a list for each column, as in {'dose': ['low', 'high']}.")
    return {name: _several(levels) for name, levels in (given or {}).items()}


def _codes(given: Any) -> tuple[str, ...]:
    return tuple(str(code).strip() for code in _several(given))


@attrs.frozen(kw_only=True, eq=False)
class DataOptions:
    """Which columns a fit uses, and how.

    Attributes:
        formula: The target and the terms in R's notation, such as `y ~ a + b*c`.
        features: The inputs in order, by name or, in Python, by position from 0. Left out, they
            are the columns that have no other role, less ids, free text and mostly empty ones.
        categorical: Columns to treat as categories, whatever they hold.
        levels: For each column named, the levels that come first. The first is the baseline.
        rare_levels: Pool the levels that have fewer rows than this.
        absorb: Categories that are fitted but not reported: fixed effects.
        few_rows: Whether to `refuse` or `allow` absorbed levels with so few rows that they bias
            the slopes. Left out, they are refused.
        cluster: One or two columns whose groups of rows are not independent.
        trials: How many trials each row's successes, or their share, are out of.
        sample_weight: Relative precisions: a vector or a column's name.
        counts: How many times each row is repeated: a vector or a column's name.
        offset: Added to each row's linear prediction: a vector or a column's name.
        exposure: An offset given before its logarithm is taken.
        missing: Whether to `refuse` incomplete rows, `drop` them, or `impute` their inputs.
            Left out, they are refused.
        missing_values: More codes that mean a missing value.
        level_case: Whether to `merge` or `keep` levels that differ only in letter case. Left
            out, they are refused as ambiguous.
        complete: Columns that a row must have a value in, though they are not fitted. It keeps
            a smaller fit to the rows of a larger one.
    """

    formula: str | None = None
    features: tuple[Any, ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(_columns), metadata=_COLUMNS
    )
    categorical: tuple[Any, ...] = attrs.field(default=(), converter=_columns, metadata=_COLUMNS)
    levels: Mapping[str, Sequence[Any]] = attrs.field(
        factory=dict, converter=_levels, metadata={"kind": "levels"}
    )
    rare_levels: int | None = None
    absorb: tuple[Any, ...] = attrs.field(default=(), converter=_columns, metadata=_COLUMNS)
    few_rows: Literal["refuse", "allow"] | None = None
    cluster: tuple[Any, ...] = attrs.field(default=(), converter=_clusters, metadata=_COLUMNS)
    trials: Any = attrs.field(default=None, metadata=_COLUMN)
    sample_weight: Any = attrs.field(default=None, metadata={**_COLUMN, "name": "weights"})
    counts: Any = attrs.field(default=None, metadata=_COLUMN)
    offset: Any = attrs.field(default=None, metadata=_COLUMN)
    exposure: Any = attrs.field(default=None, metadata=_COLUMN)
    missing: Literal["refuse", "drop", "impute"] | None = None
    missing_values: tuple[str, ...] = attrs.field(default=(), converter=_codes)
    level_case: Literal["merge", "keep"] | None = None
    complete: tuple[Any, ...] = attrs.field(
        default=(), converter=_several, metadata={"kind": "internal"}
    )

    def __init__(self, **options: Any) -> None:
        known = attrs.fields_dict(DataOptions)
        for name in options:
            if name not in known:
                others = {"plugins", "initial_theta", "fit_intercept"} - {name}
                hint = did_you_mean(name, [*known, *sorted(others)])
                hint = hint or f" The options about data are {', '.join(known)}."
                if name in ("cost", "family", "loss"):
                    hint = " A cost is a plugin, as in plugins=[gradfit_plugins.Poisson()]."
                raise InputError(f"There is no option {name!r}.{hint}")
        self.__attrs_init__(**options)  # type: ignore[attr-defined]
        for name in ("missing", "level_case", "few_rows"):
            if (value := getattr(self, name)) is None:
                continue
            choices = get_args(get_args(known[name].type)[0])
            if not (isinstance(value, str) and value in choices):
                wanted = f"{', '.join(choices[:-1])} or {choices[-1]}"
                raise InputError(f"{name} must be {wanted}, not {value!r}.")
        if not isinstance(self.formula, str | None):
            raise InputError(f"formula must be text, such as 'y ~ a + b', not {self.formula!r}.")
        if self.formula is not None and self.features is not None:
            raise InputError("Give formula or features, not both.")
        rare = self.rare_levels
        if rare is not None and not (isinstance(rare, numbers.Integral) and rare >= 2):
            raise InputError(f"rare_levels must be a whole number of 2 or more, not {rare!r}.")
        if len(self.cluster) > 2:
            raise InputError(f"cluster takes one or two columns, not {len(self.cluster)}.")
        if self.sample_weight is not None and self.counts is not None:
            raise InputError("Give sample_weight (relative precisions) or counts, not both.")
        if self.offset is not None and self.exposure is not None:
            raise InputError("Give offset or exposure, not both.")

    @property
    def drops_rows(self) -> bool:
        return self.missing in ("drop", "impute")

    @property
    def weight(self) -> tuple[str, Any]:
        """The option that weighs the rows, and its value or None."""
        if self.counts is not None:
            return "counts", self.counts
        return "sample_weight", self.sample_weight

    @property
    def shift(self) -> tuple[Literal["offset", "exposure"], Any]:
        """The option that shifts the linear prediction, and its value or None."""
        return ("offset", self.offset) if self.exposure is None else ("exposure", self.exposure)


def spelt(from_file: bool, option: str, value: str = "") -> str:
    """An option as its user would write it: `--level-case keep`, or `level_case='keep'`."""
    if from_file:
        return f"--{option.replace('_', '-')} {value}".rstrip()
    return f"{option}={value!r}" if value else f"{option}="
