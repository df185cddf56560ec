"""A category's levels: which spellings are the same, and their order."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from gradfit.core.errors import InputError
from gradfit.tables.names import listed, quoted
from gradfit.tables.spellings import are_flags, flag_value, numeral, read_cell
from gradfit.terms.options import spelt

# East Asian keyboards type a full-width form of each ASCII character.
_HALF_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_RESPELT = re.compile(r"[^\S ]|  |[\uff01-\uff5e]")
_THREE_PLACES = re.compile(r"-?\d+\.\d\d[1-9]0?")


def merge_levels(
    name: str, weights: Mapping[str, float], level_case: str | None, from_file: bool
) -> Mapping[str, float]:
    """Each level's weight, in the order given. Merged levels take their commonest spelling."""
    distinct = len(set(map(str.casefold, weights))) == len(weights)
    if distinct and not _are_flags(weights) and not _RESPELT.search("|".join(weights)):
        return weights
    same = _matching_key(weights, level_case == "merge")
    spellings = defaultdict(list)
    for word in weights:
        spellings[same(word)].append(word)
    merged = {
        max(sorted(words), key=weights.__getitem__): sum(weights[word] for word in words)
        for words in spellings.values()
    }
    if level_case is None:
        _refuse_case_variants(name, merged, from_file)
    return merged


def sort_levels(levels: Collection[str]) -> list[str]:
    """Sort flags false first. Otherwise numerals by value, and then other text by code point."""
    if _are_flags(levels):
        return sorted(levels, key=lambda word: flag_value(word) or 0)
    words = sorted(levels)
    numbers = {w: n for w in words if not w[:1].isalpha() and (n := numeral(w)) is not None}
    return [*sorted(numbers, key=numbers.__getitem__), *(w for w in words if w not in numbers)]


def baseline_note(name: str, levels: Sequence[str]) -> str:
    return f"{name!r} is a category, and its baseline is {quoted(levels[0])}."


def equal_values_note(name: str, levels: Sequence[str]) -> list[str]:
    """Note levels of equal value, which may be one level (1 and 1.0) or two (1.1 and 1.10)."""
    values: Mapping[str, float | None] = level_days(levels)
    if not values and "." in "".join(levels):
        values = {level: numeral(level) for level in levels}
    seen: dict[float, str] = {}
    for level, value in values.items():
        if value is not None and (twin := seen.setdefault(value, level)) != level:
            return [
                f"In {name!r}, {quoted(twin)} and {quoted(level)} are kept apart, though they are "
                "equal in value. If they are one group, write them one way."
            ]
    return []


def match_levels(
    words: Collection[str], levels: Sequence[str], merges_case: bool
) -> list[int | None]:
    """The position of the level that each word means, if any."""
    found = list(map(dict(zip(levels, range(len(levels)), strict=True)).get, words))
    # Dates are matched by value, since 01/02/2024 need not be the same day in two files.
    if (known := level_days(levels)) and (days := level_days(words)):
        by_day = day_positions(levels)
        return [
            at if days.get(word) == known.get(word) else by_day.get(days.get(word, math.nan))
            for word, at in zip(words, found, strict=True)
        ]
    if None not in found:
        return found
    same, numbers = _matching_key(levels, merges_case), level_numbers(levels)
    positions = {same(own): at for at, own in enumerate(map(_as_float32, levels)) if own}
    positions |= {same(level): at for at, level in enumerate(levels)}
    takes_flags = set(levels) <= {"0", "1"} and _are_flags(words)

    def match(word: str) -> int | None:
        if (at := positions.get(same(word))) is not None:
            return at
        # A workbook's 1.125 has a fourth place, unless its column was known to be a category.
        if _THREE_PLACES.fullmatch(word):
            return positions.get(word + "0" if word[-4] == "." else word[:-1])
        # A spreadsheet turns 02 into 2, and pandas 2 into 2.0. But 1.10 need not be 1.1.
        number = flag_value(word) if takes_flags else numeral(word)
        whole = number is not None and number % 1 == 0 and abs(number) < 2**53
        return numbers.get(number) if whole else None  # type: ignore[arg-type]

    return [match(word) if at is None else at for word, at in zip(words, found, strict=True)]


def level_numbers(levels: Sequence[str]) -> dict[float, int]:
    """Each level's position by its numeric value, for values that belong to just one level."""
    numbers = list(map(flag_value if _are_flags(levels) else numeral, levels))
    uses = Counter(numbers)
    return {n: at for at, n in enumerate(numbers) if n is not None and uses[n] == 1}


def _as_float32(level: str) -> str | None:
    """The short spelling of a float32 that was widened: 0.1 for 0.10000000149011612."""
    if len(level) < 12 or "." not in level or (number := numeral(level)) is None:
        return None
    with np.errstate(over="ignore"):
        return repr(float(str(single))) if float(single := np.float32(number)) == number else None


def level_days(levels: Collection[str]) -> dict[str, float]:
    """Each level's day, if all are dates that can be read in only one way."""
    readings = {}
    for level in levels:
        if (reading := read_cell(level))[0] == "date":
            readings[level] = reading[2:]
        elif reading[0] != "missing":
            return {}
    ways = ({level: days[way] for level, days in readings.items()} for way in (0, 1))
    valid = [own for own in ways if not any(map(math.isnan, own.values()))]
    return valid[0] if valid and valid[0] == valid[-1] else {}


def day_positions(levels: Sequence[str]) -> dict[float, int]:
    days = level_days(levels)
    return {days[level]: at for at, level in enumerate(levels) if level in days}


def _are_flags(words: Collection[str]) -> bool:
    return all(flag_value(word) is not None for word in words) and are_flags(words)


def _matching_key(words: Collection[str], merges_case: bool) -> Callable[[str], object]:
    only_flags = _are_flags(words)

    def key(word: str) -> object:
        answer = flag_value(word)
        if answer is not None and only_flags:
            return answer
        word = " ".join(word.translate(_HALF_WIDTH).split())
        return word.casefold() if merges_case or (answer is not None and len(word) > 1) else word

    return key


def _refuse_case_variants(name: str, levels: Collection[str], from_file: bool) -> None:
    seen: dict[str, str] = {}
    for level in sorted(levels):
        if (twin := seen.setdefault(level.casefold(), level)) != level:
            merge, keep = (spelt(from_file, "level_case", way) for way in ("merge", "keep"))
            raise InputError(
                f"Column {name!r} has levels that differ only in letter case: "
                f"{listed([twin, level])}. Give {merge} if they are the same, or {keep} if not."
            )
