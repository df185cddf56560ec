"""What gradfit raises and warns."""

import difflib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Bad data, options or plugins. The message names the row, column or option."""


class FitError(RuntimeError):
    """A fit ended `diverged` or `unbounded`. Its `result` holds the history so far."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ConvergenceWarning(UserWarning):
    """A fit returned short of the optimum."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append that offers the nearest known name, or nothing if none is near."""
    by_folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
