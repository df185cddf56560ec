"""What a model knows of its input columns."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import attrs

from gradfit.core.layout import Feature
from gradfit.naming import Numbered
from gradfit.terms.formula import Formula

Record = TypeVar("Record", bound=tuple[Any, ...])


def renamed(record: Record, names: Iterable[str]) -> Iterator[Record]:
    """A copy of a named tuple under each name. There may be a million, so the loop runs in C."""
    fields = zip(names, *map(itertools.repeat, record[1:]), strict=False)
    return map(tuple.__new__, itertools.repeat(type(record)), fields)


class Input(NamedTuple):
    """One column of the user's data. A date is a number of days since 1970-01-01.

    Attributes:
        levels: A category's levels, in order.
        fill: What stands in for a missing value, if the model imputes: a number, or a level.
        baseline: Whether the first level goes without an indicator.
        convention: How the training file wrote it: "," for a decimal comma, "dmy" or "mdy".
        unit: What its values were written with, such as "kg".
        pool: The level that stands for every value that is not among `levels`, if there is one.
        cased: Whether a level in other letter case is a new one, and so goes to the pool.
        absorbed: Whether its levels are fitted but not reported. Such inputs come last.
        zoned: Whether its times came with a time zone, if that is known.
        coded: Whether its numbers had 1 and 2 but no 0, as a survey's codes for yes and no do.
    """

    name: str
    kind: Literal["number", "date", "category"] = "number"
    levels: tuple[str, ...] = ()
    fill: float | str | None = None
    baseline: bool = True
    convention: str | None = None
    unit: str = ""
    pool: str | None = None
    absorbed: bool = False
    zoned: bool | None = None
    cased: bool = False
    coded: bool = False

    @property
    def width(self) -> int:
        return len(self.levels) - self.baseline if self.kind == "category" else 1

    @property
    def indicators(self) -> tuple[Feature, Sequence[str]]:
        """What a category's features share, and their levels."""
        shared = Feature("", self.name, None, (self.name,), absorbed=self.absorbed)
        return shared, self.levels[self.baseline :]

    @property
    def features(self) -> Iterator[Feature]:
        is_category = self.kind == "category"
        return _of_levels(*self.indicators) if is_category else iter([Feature(self.name)])


class Features(Sequence[Feature]):
    """Some features, then absorbed levels, which are many and are named only when they are read."""

    def __init__(
        self, reported: Iterable[Feature], absorbed: Sequence[tuple[Feature, Sequence[str]]]
    ) -> None:
        """Each absorbed category comes as what its features share, and their levels."""
        self._reported, self._absorbed = tuple(reported), absorbed
        widths = (len(levels) for _, levels in absorbed)
        self._starts = list(itertools.accumulate(widths, initial=len(self._reported)))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, at: Any) -> Any:
        at = range(len(self))[at]
        if isinstance(at, range):
            return tuple(map(self.__getitem__, at))
        if at < len(self._reported):
            return self._reported[at]
        which = bisect.bisect_right(self._starts, at) - 1
        shared, levels = self._absorbed[which]
        return next(_of_levels(shared, [levels[at - self._starts[which]]]))

    def __iter__(self) -> Iterator[Feature]:
        return itertools.chain(self._reported, *itertools.starmap(_of_levels, self._absorbed))


def _of_levels(shared: Feature, levels: Sequence[str]) -> Iterator[Feature]:
    return renamed(shared, map(f"{shared.category}=".__add__, levels))


class Shift(NamedTuple):
    """A model's offset or exposure, with its column if it has one, and its columns' units."""

    kind: Literal["offset", "exposure"]
    column: str | None = None
    units: Sequence[str] = ()


@attrs.frozen
class Encoding:
    """The columns that a model takes.

    Attributes:
        layout: The training data's columns in order, by which columns without names are known.
        target: The target's name in `layout`, if it was among them.
        named: Whether the user named the columns. If not, new ones are matched by position.
        merges_case: Whether letter case is ignored in matching levels.
        formula: The terms that the model's design makes of the inputs.
    """

    inputs: Sequence[Input]
    layout: Sequence[str]
    target: str | None = None
    named: bool = False
    shift: Shift | None = None
    missing_values: tuple[str, ...] = ()
    merges_case: bool = False
    formula: Formula | None = None

    @functools.cached_property
    def features(self) -> Sequence[Feature]:
        if isinstance(self.inputs, Numbered):
            return Numbered(Feature, len(self.inputs))
        reported = [f for column in self.inputs if not column.absorbed for f in column.features]
        absorbed = [column.indicators for column in self.absorbed]
        return Features(reported, absorbed) if absorbed else tuple(reported)

    @property
    def categories(self) -> tuple[str, ...]:
        """The inputs that are best read as text, whatever they look like."""
        numbers = {column.name for column in self.inputs if column.kind != "category"}
        return tuple(column.name for column in self.inputs if column.name not in numbers)

    @property
    def absorbed(self) -> list[Input]:
        return list(itertools.takewhile(lambda c: c.absorbed, reversed(self.inputs)))[::-1]

    @property
    def untargeted(self) -> tuple[str, ...]:
        return tuple(name for name in self.layout if name != self.target)

    @functools.cached_property
    def plain(self) -> bool:
        """Whether a matrix of finite numbers, a column for each input, is already encoded."""
        if isinstance(self.inputs, Numbered):
            return True
        in_order = tuple(column.name for column in self.inputs) == self.untargeted
        numbers = all(column.kind == "number" and column.unit != "%" for column in self.inputs)
        computes = self.formula and (self.formula.computed or self.formula.offset)
        return in_order and numbers and not self.missing_values and not computes

    @property
    def makes_terms(self) -> bool:
        """Whether there is a formula, and it does more than pick columns."""
        terms = self.formula.terms if self.formula else ()
        made = any(more or f.kind == "map" or f.name != f.columns[0] for f, *more in terms)
        return made or len({term[0].name for term in terms}) < len(terms)  # as in x + C(x)

    @property
    def notes(self) -> list[str]:
        """Notes that are needed to interpret a prediction."""
        target = self.formula and self.formula.target
        if not target or target.is_column:
            return []
        return [f"The target is {target.name}, so predictions are on that scale."]

    def has_intercept(self, asked: bool) -> bool:
        """Absorbed effects always include one, and a formula may take it away."""
        return (asked and (not self.formula or self.formula.intercept)) or bool(self.absorbed)
