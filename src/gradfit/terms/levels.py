"""A category's levels: which spellings are the same, and their order."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from gradfit.core.errors import InputError
from gradfit.tables.names import listed
from gradfit.tables.spellings import are_flags, flag_value
from gradfit.terms.options import spelt

# East Asian keyboards type a full-width twin of each ASCII character.
_HALF_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}


def numeral(word: str) -> float | None:
    try:
        number = float(word)
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in word else None


def arrange(
    name: str, weights: Mapping[str, float], level_case: str | None, from_file: bool
) -> dict[str, float]:
    """Each level's weight, in sorted order. Merged levels take their commonest spelling."""
    same = _sameness(weights, level_case == "merge")
    spellings = defaultdict(list)
    for word in sorted(weights):
        spellings[same(word)].append(word)
    merged = {
        max(words, key=weights.__getitem__): sum(weights[word] for word in words)
        for words in spellings.values()
    }
    if level_case is None:
        _refuse_case_twins(name, merged, from_file)
    order = flag_value if are_flags(merged) else _numerals_first
    return {level: merged[level] for level in sorted(merged, key=order)}  # type: ignore[arg-type]


def matcher(levels: Sequence[str], merges_case: bool) -> Callable[[str], int | None]:
    """A function that gives the position of the level that a word means, if any."""
    same = _sameness(levels, merges_case)
    positions = {same(level): at for at, level in enumerate(levels)}
    numbers = level_numbers(levels)

    def match(word: str) -> int | None:
        if (at := positions.get(same(word))) is not None:
            return at
        # A spreadsheet turns 02 into 2, and pandas 2 into 2.0. But 1.10 need not be 1.1.
        number = numeral(word)
        whole = number is not None and number.is_integer() and abs(number) < 2**53
        return numbers.get(number) if whole else None  # type: ignore[arg-type]

    return match


def level_numbers(levels: Sequence[str]) -> dict[float, int]:
    """The position of each level that one number, and no other level, stands for."""
    positions = defaultdict(list)
    for at, number in enumerate(map(flag_value if are_flags(levels) else numeral, levels)):
        if number is not None:
            positions[float(number)].append(at)
    return {number: found[0] for number, found in positions.items() if len(found) == 1}


def _sameness(words: Collection[str], merges_case: bool) -> Callable[[str], object]:
    only_flags = are_flags(words)

    def key(word: str) -> object:
        answer = flag_value(word)
        if answer is not None and only_flags:
            return answer
        word = " ".join(word.translate(_HALF_WIDTH).split())
        return word.casefold() if merges_case or (answer is not None and len(word) > 1) else word

    return key


def _numerals_first(word: str) -> tuple[float, str]:
    number = numeral(word)
    return math.inf if number is None else number, word


def _refuse_case_twins(name: str, levels: Collection[str], from_file: bool) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        if (twin := seen.setdefault(level.casefold(), level)) != level:
            merge, keep = (spelt(from_file, "level_case", way) for way in ("merge", "keep"))
            raise InputError(
                f"Column {name!r} has levels that differ only in letter case: "
                f"{listed([twin, level])}. Give {merge} if they are the same, or {keep} if not."
            )
