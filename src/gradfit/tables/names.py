"""Column names: making them from a header, and finding the one a user means."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence

from gradfit.core.errors import InputError, did_you_mean
from gradfit.display import first_few


def matching_columns(name: str, names: Collection[str]) -> list[str]:
    """The exact name if it is there, or else all that differ only in letter case and spaces."""
    if name in names:
        return [name]
    wanted = _folded(name)
    return [other for other in names if _folded(other) == wanted]


def match_column(name: str, names: Iterable[str], noun: str = "column") -> str:
    """The one column that `name` means: an exact match, or else ignoring case and stray spaces."""
    known = list(names)
    matches = matching_columns(name, known)
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(
            f"{noun.title()} {name!r} could be any of {listed(matches)}. Give its exact name."
        )
    advice = did_you_mean(name, known) or f" The {noun}s are {listed(known)}."
    advice = " A formula is given as formula=, or --formula." if "~" in name else advice
    raise InputError(f"There is no {noun} {name!r}.{advice}")


def unique_names(header: Sequence[str]) -> list[str]:
    """A name for each header cell: `column 3` for an empty one, `size (2)` for a repeat."""
    taken, names = set(header), dict[str, None]()
    for position, cell in enumerate(header, 1):
        name = stem = cell or f"column {position}"
        copy = 1
        while name in names or (name != cell and name in taken):
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)


def quoted(text: str) -> str:
    """A user's text for a message: short, and with no control characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(words: Iterable[str], most: int = 12) -> str:
    return first_few(map(quoted, words), most)


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
