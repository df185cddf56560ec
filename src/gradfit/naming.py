"""Names for columns and values that came without any."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def made_up_names(width: int) -> tuple[str, ...]:
    return ("x",) if width == 1 else tuple([f"x{j}" for j in range(1, width + 1)])


class Numbered(Sequence[T]):
    """`make(name)` for x1, x2, and so on, or for x alone. A million cost nothing until read."""

    def __init__(self, make: Callable[[str], T], width: int) -> None:
        self._make, self._numbers = make, range(1, width + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return self if self._numbers[at] == self._numbers else self._all[at]
        return self._make(f"x{self._numbers[at]}") if len(self) != 1 else self._all[at]

    def __iter__(self) -> Iterator[T]:
        return iter(self._all)

    @functools.cached_property
    def _all(self) -> tuple[T, ...]:
        return tuple(map(self._make, made_up_names(len(self))))


def tidy(value: float) -> float:
    """A whole number without its point."""
    return int(value) if abs(value) < 2**53 and value == int(value) else value
