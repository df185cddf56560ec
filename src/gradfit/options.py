"""Validators for plugin options, so that Python, specs and the command line share one check.

Use them as `attrs.field(validator=gradfit.options.positive)`.
"""

import math
import numbers
import os
from collections.abc import Callable
from typing import Any

import attrs

from gradfit.core.errors import InputError

Validator = Callable[[Any, "attrs.Attribute[Any]", Any], None]


def requiring(accepts: Callable[[Any], bool], wanted: str) -> Validator:
    """A validator that refuses what `accepts` does not, saying that it must be `wanted`."""

    def validate(plugin: Any, option: "attrs.Attribute[Any]", value: Any) -> None:
        if not accepts(value):
            raise InputError(
                f"{type(plugin).__name__}: {option.name} must be {wanted}, not {value!r}."
            )

    return validate


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and value == value
        and value not in (math.inf, -math.inf)
    )


def whole(least: int, most: int | None = None) -> Validator:
    """A whole number from `least` to `most`. One written as `1e5` becomes an int."""
    span = f"of {least} or more" if most is None else f"from {least} to {most:,}"
    check = requiring(
        lambda value: _is_number(value) and value % 1 == 0 and least <= value <= (most or value),
        f"a whole number {span}",
    )

    def validate(plugin: Any, option: "attrs.Attribute[Any]", value: Any) -> None:
        check(plugin, option, value)
        object.__setattr__(plugin, option.name, int(value))

    return validate


def one_of(*choices: object) -> Validator:
    return requiring(choices.__contains__, f"one of {', '.join(map(repr, choices))}")


positive = requiring(lambda value: _is_number(value) and value > 0, "a number above 0")
non_negative = requiring(lambda value: _is_number(value) and value >= 0, "a number of 0 or more")
fraction = requiring(lambda value: _is_number(value) and 0 < value < 1, "above 0 and below 1")
below_one = requiring(lambda value: _is_number(value) and 0 <= value < 1, "0 or more and below 1")
flag = requiring(lambda value: isinstance(value, bool), "true or false")
text = requiring(lambda value: isinstance(value, str), "text")
optional = attrs.validators.optional


def path(value: Any) -> str:
    """A converter for a file name, given as text or as a path."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise InputError(f"path must be a file name, not {value!r}.")
    return str(value)
