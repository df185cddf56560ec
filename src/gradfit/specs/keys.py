"""The keys of a spec's `data`, which are also flags, made from the option classes' fields."""

import inspect
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, get_origin

import attrs

from gradfit.core.errors import InputError
from gradfit.specs.structure import Fault, alternatives, blamed
from gradfit.tables import ReadOptions
from gradfit.terms import DataOptions

# How a spec writes each `kind` that a field's metadata can name.
COLUMN: Any = str | None
COLUMNS: Any = str | list[str] | None
WORDS: Any = list[str | float] | None
LEVELS: Any = dict[str, list[str | float]]
_KINDS = {"column": COLUMN, "columns": COLUMNS, "words": WORDS, "levels": LEVELS}


class Key(NamedTuple):
    """One option: its name in Python, and its type, default and description in a spec."""

    option: str
    kind: Any
    default: Any
    about: str


def keys_for(owner: type) -> dict[str, Key]:
    """An option class's keys by name, less those that only gradfit itself sets."""
    keys, about = {}, descriptions(owner)
    for field in attrs.fields(owner):
        several = any(get_origin(form) is tuple for form in alternatives(field.type))
        kind = field.metadata.get("kind", "words" if several else None)
        if kind != "internal":
            default = None if several else field.default
            key = Key(field.name, _KINDS.get(kind, field.type), default, about.get(field.name, ""))
            keys[field.metadata.get("name", field.name)] = key
    return keys


def descriptions(owner: type) -> dict[str, str]:
    """What the `Attributes:` or `Args:` of a class's docstrings, and its bases', say of each."""
    entry = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
    text = "\n".join(inspect.cleandoc(base.__doc__ or "") for base in reversed(owner.__mro__))
    return {name: " ".join(words.split()) for name, words in entry.findall(text)}


FIT_KEYS, READ_KEYS = keys_for(DataOptions), keys_for(ReadOptions)
# Files often have a few gaps, so here they are dropped and counted, though Python refuses them.
FIT_KEYS["missing"] = FIT_KEYS["missing"]._replace(
    default="drop", about="What becomes of incomplete rows. Left out, they are dropped."
)
DATA_KEYS = FIT_KEYS | READ_KEYS


def options_in(data: object, keys: Mapping[str, Key]) -> dict[str, Any]:
    """The keywords of an option class, from those of its keys that `data` sets."""
    values = {key.option: getattr(data, name) for name, key in keys.items()}
    return {option: value for option, value in values.items() if value is not None}


def check(data: object, owner: type, keys: Mapping[str, Key]) -> None:
    """Validate with an option class, and reword its errors to use the spec's key names."""
    try:
        owner(**options_in(data, keys))
    except InputError as error:
        message = str(error)
        for name, key in keys.items():
            message = message.replace(key.option, name)
        given = [name for name, key in keys.items() if getattr(data, name) != key.default]
        raise Fault(blamed(message, given), message) from None


def _base_class() -> Any:
    fields = {name: attrs.field(default=k.default, type=k.kind) for name, k in DATA_KEYS.items()}
    lines = [f"    {name}: {key.about}" for name, key in DATA_KEYS.items()]
    body = {"__doc__": "\n".join(["The options about data.\n\nAttributes:", *lines])}
    return attrs.make_class("DataKeys", fields, class_body=body, frozen=True, kw_only=True)


DataKeys = _base_class()
