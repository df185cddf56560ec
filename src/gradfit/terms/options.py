"""The options about data that Python, specs and the command line share."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

from gradfit.core.errors import InputError, did_you_mean


def _several(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _codes(given: Any) -> tuple[str, ...]:
    return tuple(str(code).strip() for code in _several(given))


@attrs.frozen(kw_only=True, eq=False)
class DataOptions:
    """Which columns a fit uses, and how.

    Attributes:
        features: The inputs in order, by name or by position from 0. Left out, they are the columns
            that have no other role, less ids, free text and mostly empty ones.
        categorical: Columns to treat as categories, whatever they hold.
        sample_weight: Relative precisions: a vector or a column's name.
        counts: How many times each row is repeated: a vector or a column's name.
        offset: Added to each row's linear prediction: a vector or a column's name.
        exposure: An offset given before its logarithm is taken.
        missing: Whether to `refuse` incomplete rows, `drop` them, or `impute` their inputs.
            Left out, they are refused.
        missing_values: More codes that mean a missing value.
        level_case: Whether to `merge` or `keep` levels that differ only in letter case. Left
            out, they are refused as ambiguous.
    """

    features: tuple[Any, ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(_several)
    )
    categorical: tuple[Any, ...] = attrs.field(default=(), converter=_several)
    sample_weight: Any = None
    counts: Any = None
    offset: Any = None
    exposure: Any = None
    missing: Literal["refuse", "drop", "impute"] | None = None
    missing_values: tuple[str, ...] = attrs.field(default=(), converter=_codes)
    level_case: Literal["merge", "keep"] | None = None

    def __init__(self, **options: Any) -> None:
        known = attrs.fields_dict(DataOptions)
        for name in options:
            if name not in known:
                hint = did_you_mean(name, [*known, "plugins", "initial_theta", "fit_intercept"])
                hint = hint or f" The options about data are {', '.join(known)}."
                raise InputError(f"There is no option {name!r}.{hint}")
        self.__attrs_init__(**options)  # type: ignore[attr-defined]
        _require_choice("missing", self.missing, ("refuse", "drop", "impute"))
        _require_choice("level_case", self.level_case, ("merge", "keep"))
        if self.sample_weight is not None and self.counts is not None:
            raise InputError("Give sample_weight (relative precisions) or counts, not both.")
        if self.offset is not None and self.exposure is not None:
            raise InputError("Give offset or exposure, not both.")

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


def _require_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value is not None and not (isinstance(value, str) and value in choices):
        raise InputError(
            f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}."
        )


def spelt(from_file: bool, option: str, value: str = "") -> str:
    """An option as its user would write it: `--level-case keep`, or `level_case='keep'`."""
    if from_file:
        return f"--{option.replace('_', '-')} {value}".rstrip()
    return f"{option}={value!r}" if value else f"{option}="
