"""A formula once it has been read: plain data, which is saved with the model."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gradfit.core.values import Array

# ("column", name), ("number", value), or a key of OPERATIONS followed by its operands.
Expression = tuple[Any, ...]

FUNCTIONS = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "sin", "cos")
OF_TWO = {"pmin": np.minimum, "pmax": np.maximum}
COMPARISONS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in FUNCTIONS},
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power},
    **OF_TWO,
    **COMPARISONS,
}


def evaluate(expression: Expression, column: Callable[[str], NDArray[Any]]) -> Array:
    """The expression's value in each row. Where it has none, that is NaN or infinite."""
    kind, *operands = expression
    if kind in ("column", "number"):
        return np.asarray(column(operands[0]) if kind == "column" else operands[0], np.float64)
    values = [evaluate(operand, column) for operand in operands]
    with np.errstate(all="ignore"):
        result: Array = OPERATIONS[kind](*values)
    if kind in COMPARISONS:
        return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
    return result


def comparisons_in(*expressions: Expression) -> Iterator[Expression]:
    for kind, *operands in expressions:
        if kind in COMPARISONS:
            yield kind, *operands
        elif kind not in ("column", "number"):
            yield from comparisons_in(*operands)


def columns_in(*expressions: Expression) -> Iterator[str]:
    for kind, *operands in expressions:
        if kind == "column":
            yield operands[0]
        elif kind != "number":
            yield from columns_in(*operands)


class Named(NamedTuple):
    """An expression, with the name that results and messages give it."""

    name: str
    expression: Expression

    @classmethod
    def column(cls, name: str) -> "Named":
        return cls(name, ("column", name))

    @property
    def is_column(self) -> bool:
        return bool(self.expression[0] == "column")


class Factor(NamedTuple):
    """One of the things that a term multiplies together.

    Attributes:
        arguments: The single number or category, or else the feature map's inputs.
        plugin: The feature map's name.
        options: The feature map's options, as pairs.
    """

    name: str
    kind: Literal["number", "category", "map"]
    arguments: tuple[Named, ...]
    plugin: str = ""
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def is_comparison(self) -> bool:
        """As in R, such a number is coded like a category of two levels."""
        return self.kind == "number" and self.arguments[0].expression[0] in COMPARISONS

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(columns_in(*(named.expression for named in self.arguments))))


Term = tuple[Factor, ...]


class Formula(NamedTuple):
    """The terms are in the model's order: single factors, then pairs, and so on."""

    text: str
    terms: tuple[Term, ...]
    intercept: bool
    target: Named | None
    offset: Named | None

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def inputs(self) -> list[tuple[str, bool]]:
        """Each column that the terms read, and whether as a category. It may be read both ways."""
        uses = ((name, f.kind == "category") for f in self.factors for name in f.columns)
        return list(dict.fromkeys(uses))

    @property
    def computed(self) -> list[Named]:
        """The numbers that the terms work out from columns."""
        return [named for f in self.factors for named in f.arguments if not named.is_column]
