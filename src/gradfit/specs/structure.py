"""Plain data to attrs classes and back. Nothing is coerced: "no" is not true, nor is 2.7 two."""

import math
import re
import types
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, Literal, Union, get_args, get_origin

import attrs
import numpy as np

from gradfit.core.errors import InputError, did_you_mean

# The keys and list positions that lead to one part of a document.
Place = tuple[str | int, ...]

_WORDS: dict[Any, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "a mapping of key: value",
}


class Fault(InputError):
    """A mistake at one place in a document."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


def structure(value: Any, kind: Any, place: Place = ()) -> Any:
    """`value` as the annotated type. A class may have `from_plain` and `to_plain` of its own."""
    if kind is Any or (value is None and types.NoneType in alternatives(kind)):
        return value
    if hasattr(kind, "from_plain"):
        return _call_at(place, kind.from_plain, value)
    options = [option for option in alternatives(kind) if option is not types.NoneType]
    if len(options) == 1 and options[0] is not kind:
        return structure(value, options[0], place)
    kind = next((option for option in options if _has_form(value, option)), None)
    if kind is None:
        raise Fault(place, _mismatch(value, options, place))
    if attrs.has(kind):
        return _build(value, kind, place)
    if isinstance(value, list):
        return [structure(item, get_args(kind)[0], (*place, at)) for at, item in enumerate(value)]
    if isinstance(value, dict):
        return {key: structure(value[key], get_args(kind)[1], (*place, key)) for key in value}
    return value


def unstructure(value: Any) -> Any:
    """Plain data from which `structure` makes the value again. Defaults are left out."""
    if hasattr(value, "to_plain"):
        return unstructure(value.to_plain())
    if attrs.has(type(value)):
        given = {name: getattr(value, name) for name in keys_of(type(value))}
        defaults = {name: default_of(field) for name, field in keys_of(type(value)).items()}
        return {name: unstructure(part) for name, part in given.items() if part != defaults[name]}
    if isinstance(value, dict):
        return {key: unstructure(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [unstructure(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return value.as_posix() if isinstance(value, PurePath) else value


def keys_of(kind: type) -> dict[str, "attrs.Attribute[Any]"]:
    """The fields that a document may set, with inherited ones last."""
    fields = sorted(attrs.fields(kind), key=lambda field: field.inherited)
    return {f.name: f for f in fields if not f.metadata.get("internal")}


def default_of(field: "attrs.Attribute[Any]") -> Any:
    return field.default.factory() if hasattr(field.default, "factory") else field.default  # type: ignore[union-attr]


def alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,)


def suggest(name: str, known: Any) -> str:
    """The nearest known name, or else all of them."""
    return did_you_mean(name, known) or f" The choices are: {', '.join(list(known)[:40])}."


def blamed(message: str, keys: Iterable[str]) -> Place:
    """The key that a refusal is about: its subject, or else the last key that it names."""
    for pattern in (r"no option '{0}'|\b{0} must\b", r"\b{0}\b"):
        spelt = {key: re.escape(key).replace("_", "[-_]") for key in keys}
        if named := [key for key in spelt if re.search(pattern.format(spelt[key]), message)]:
            return (named[-1],)
    return ()


def _has_form(value: Any, kind: Any) -> bool:
    if get_origin(kind) is Literal:
        return any(type(value) is type(word) and value == word for word in get_args(kind))
    if kind is float:
        return type(value) in (int, float) and not math.isnan(value)
    return type(value) is (dict if attrs.has(kind) else get_origin(kind) or kind)


def _build(mapping: dict[str, Any], kind: type, place: Place) -> Any:
    fields = keys_of(kind)
    for key in mapping:
        if key not in fields:
            raise Fault((*place, key), f"There is no key {key!r} here.{suggest(key, fields)}")
    for name, field in fields.items():
        if field.default is attrs.NOTHING and name not in mapping:
            raise Fault(place, f"{_subject(place)} needs the key {name!r}.")
    parts = {key: structure(mapping[key], fields[key].type, (*place, key)) for key in mapping}
    return _call_at(place, kind, **parts)


def _call_at(place: Place, make: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call `make`, and prefix `place` to the relative location of any error that it raises."""
    try:
        return make(*arguments, **keywords)
    except InputError as error:
        raise Fault((*place, *getattr(error, "place", ())), str(error)) from None


def _subject(place: Place) -> str:
    name = next((part for part in reversed(place) if isinstance(part, str)), None)
    if name is None:
        return "A spec"
    return repr(name) if isinstance(place[-1], str) else f"Each item of {name!r}"


def _mismatch(value: Any, options: list[Any], place: Place) -> str:
    words = [w for option in options if get_origin(option) is Literal for w in get_args(option)]
    forms = [dict if attrs.has(o) else get_origin(o) or o for o in options]
    wanted = " or ".join([*map(str, words), *(_WORDS[form] for form in forms if form in _WORDS)])
    hint = ""
    if isinstance(value, str):
        hint = did_you_mean(value, [word for word in words if isinstance(word, str)])
    elif str in options and isinstance(value, int | float | dict):
        hint = " To make it text, put it in quotes."
    return f"{_subject(place)} must be {wanted}, not {describe(value)}.{hint}"


def describe(value: Any) -> str:
    """A value from a document, short enough for a message."""
    if isinstance(value, list | dict):
        return f"a list of {len(value)}" if isinstance(value, list) else "a mapping"
    return "empty" if value is None else repr(value)[:60]
