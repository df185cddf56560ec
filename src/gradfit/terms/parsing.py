"""Reading a formula in R's notation. No part of its text is ever run."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import lark

from gradfit import registry
from gradfit.core.errors import InputError, did_you_mean
from gradfit.tables.spellings import read_cell
from gradfit.terms.formula import (
    FUNCTIONS,
    OF_TWO,
    Expression,
    Factor,
    Formula,
    Named,
    Term,
    columns_in,
)

MAX_CHARACTERS = 20_000
MAX_DEPTH = 40
MAX_OPERATIONS = 100
MAX_TERMS = 5_000
# Crossing can make the same few terms over and over, so those made on the way are limited too.
_MOST_TERMS_MADE = 200_000

_GRAMMAR = r"""
start: [test] "~" test ["|" test]
?test: sum (COMPARISON sum)?
?sum: product (PLUS_MINUS product)*
?product: interaction (TIMES_OVER interaction)*
?interaction: signed (COLON signed)*
?signed: power | PLUS_MINUS signed
?power: atom (POWER signed)?
?atom: (NAME | QUOTED) -> name
     | NUMBER -> number
     | DATE -> date
     | DOT -> dot
     | TEXT -> text
     | "(" test ")" -> group
     | "[" test ("," test)* "]" -> list
     | NAME "(" argument ("," argument)* ")" -> call
?argument: test | NAME "=" test -> option

COMPARISON: /[<>]=?|[=!]=/
PLUS_MINUS: /[+-]/
TIMES_OVER: /\*(?!\*)|\//
COLON: ":"
POWER: /\^|\*\*/
NAME: /[^\W\d][\w.]*/
QUOTED: /`[^`]+`/
TEXT: /"[^"]*"|'[^']*'/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
DATE.2: /(?P<quote>["']?)[12]\d{3}(?P<mark>[-\/])\d\d?(?P=mark)\d\d?(?![\d.])(?P=quote)/
DOT: /\.(?![0-9])/
%ignore /\s+/
"""
_CHAINS = ("test", "sum", "product", "power")
# What to write in place of R's and statsmodels' functions.
_INSTEAD = {
    "poly": "polynomial(x, degree=...), whose powers are raw and not orthogonal",
    "bs": "splines(x, knots=...)",
    "ns": "splines(x, knots=...), whose ends are not held straight",
    "cut": "comparisons, such as I(x > 30) + I(x > 60), for steps",
    "scale": "standardize(x), whose variance divides by n and not n − 1",
    "interaction": "C(a):C(b)",
    "as.factor": "C(x)",
    "relevel": "the column alone, and give its baseline first in the option levels",
}
_SIGNS = {
    "%": " There is no %% or %/%. Write a:b in place of b %in% a.",
    "&": " Multiply comparisons to require both, as in I((a > 1) * (b > 2)).",
    "|": " There are no random effects. Absorb a category at the end, as in y ~ x | firm.",
}
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}

Node = Any
# Each term, under the set of its factors, since a:b is b:a.
Terms = dict[frozenset[Factor], Term]


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


class FormulaReader:
    """A formula's text. `find` gives the data's own name for a column, or refuses it.

    Attributes:
        target: What stands before the `~`, if anything does.
        trials: The total of a target that is written as `cbind(successes, failures)`.
        has_classes: Whether the target is written as a category.
        absorbed: The columns after the `|`.
        has_dot: Whether `.` stands for other columns.
        has_date: Whether a date is written in it.
    """

    def __init__(self, text: str, find: Callable[[str], str]) -> None:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"The formula has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}."
            )
        self._text, self._find = text, functools.cache(find)
        self._texts: Collection[str] = ()
        self._names: dict[Any, str] = {}
        left, self._right, after = (tree := self._parse()).children
        self.has_date = any(tree.find_data("date"))
        self.has_classes = left is not None and _is_category_call(left)
        left = self._sole_argument(left) if self.has_classes else left
        self.trials = None
        if left is not None and left.data == "call" and left.children[0] == "cbind":
            left, failures = self._arguments(left, 2)
            self.trials = _added(self._named(left), self._named(failures))
        self.target = None if left is None else self._named(left)
        self.absorbed = [] if after is None else list(self._absorbed(after))
        self.has_dot = any(self._right.find_data("dot"))

    def formula(
        self, dot: Sequence[str], categories: Collection[str] = (), texts: Collection[str] = ()
    ) -> Formula:
        """The terms, given the columns that `.` stands for and those that are categories.

        `texts` are the categories on which no arithmetic can be done.
        """
        self._dot, self._categories, self._texts = dot, categories, texts
        self._intercept, self._made = True, 0
        self._offsets: list[Named] = []
        terms = sorted(self._terms(self._right, sign="+").values(), key=len)
        offset = functools.reduce(_added, self._offsets) if self._offsets else None
        return Formula(self._text, tuple(terms), self._intercept, self.target, offset)

    def _parse(self) -> Node:
        try:
            tree = _parser().parse(self._text)
        except lark.UnexpectedInput as error:
            ended = getattr(getattr(error, "token", None), "type", "") == "$END"
            at = len(self._text.rstrip()) if ended else error.pos_in_stream or 0
            what = "It ends too soon." if ended else f"{self._text[at]!r} cannot come here."
            hint = " Put backticks around a name that has spaces or signs in it." * (not ended)
            hint = _SIGNS.get(self._text[at : at + 1], hint)
            form = " A formula reads: target ~ terms."
            self._fail_at(at, at + 1, what + (hint if "~" in self._text else form))
        level = [tree]
        for _ in range(MAX_DEPTH):
            level = [c for node in level for c in node.children if isinstance(c, lark.Tree)]
        if level:
            self._fail(level[0], f"It is nested too deeply: the limit is {MAX_DEPTH} levels.")
        return tree

    def _absorbed(self, node: Node) -> Iterator[str]:
        if node.data == "sum" and "-" not in node.children:
            for part in node.children[::2]:
                yield from self._absorbed(part)
        elif node.data == "name":
            yield self._column(node)
        elif _is_category_call(node):
            yield from self._absorbed(self._sole_argument(node))
        else:
            pairs = " For an effect of each pair of levels, add C(a):C(b) to the terms."
            hint = pairs * (node.data in ("power", "interaction", "product"))
            self._fail(node, f"Only columns, joined by +, can be absorbed.{hint}")

    def _terms(self, node: Node, sign: str = "") -> Terms:
        """`sign` says whether the node is added to the model or taken from it, if it is either."""
        kind, parts = node.data, node.children
        if kind == "group":
            return self._terms(parts[0], sign)
        if kind in ("sum", "signed"):
            terms: Terms = {}
            signed = ["+", *parts] if kind == "sum" else parts
            for own, part in zip(signed[::2], signed[1::2], strict=True):
                found = self._terms(part, sign and "-+"[own == sign])
                kept = (term for key, term in terms.items() if key not in found)
                terms = (
                    self._gather(node, kept)
                    if own == "-"
                    else self._gather(node, found.values(), terms)
                )
            return terms
        if kind in ("product", "interaction"):
            terms = self._terms(parts[0])
            for operator, part in zip(parts[1::2], parts[2::2], strict=True):
                terms = self._combine(node, terms, operator, self._terms(part))
            return terms
        if kind == "power":
            return self._power(node)
        if kind == "number" and sign and parts[0] in ("0", "1"):
            self._intercept = (parts[0] == "1") == (sign == "+")
            return {}
        if kind == "call" and parts[0] == "offset":
            if sign != "+":
                self._fail(node, "An offset can only be added to the other terms.")
            self._offsets.append(self._named(self._sole_argument(node)))
            return {}
        factors = map(self._bare, self._dot) if kind == "dot" else [self._factor(node)]
        return self._gather(node, zip(factors))

    def _combine(self, node: Node, left: Terms, operator: str, right: Terms) -> Terms:
        if operator == "/":
            outer = sum(left.values(), ())
            return self._gather(node, [*left.values(), *(outer + b for b in right.values())])
        crossed = (a + b for a in left.values() for b in right.values())
        alone = [*left.values(), *right.values()] if operator == "*" else []
        return self._gather(node, itertools.chain(alone, crossed))

    def _power(self, node: Node) -> Terms:
        base, _, exponent = node.children
        terms = first = self._terms(base)
        factors = next(iter(first.values())) if len(first) == 1 else ()
        if len(factors) == 1 and factors[0].kind == "number" and not any(base.find_data("dot")):
            if self._expression(base) != factors[0].arguments[0].expression:
                self._fail(node, "R reads this as one term. Arithmetic goes inside I().")
            named = self._named(node)
            return self._gather(node, [(Factor(named.name, "number", (named,)),)])
        order = float(exponent.children[0]) if exponent.data == "number" else 0.0
        if order < 1 or not order.is_integer():
            self._fail(exponent, "Terms are crossed up to a whole order, such as (a + b + c)^2.")
        for _ in range(min(int(order), len(first)) - 1):
            terms = self._combine(node, terms, "*", first)
        return terms

    def _gather(self, node: Node, terms: Iterable[Term], into: Terms | None = None) -> Terms:
        gathered = {} if into is None else into
        for term in terms:
            gathered.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
            self._made += 1
            if len(gathered) > MAX_TERMS or self._made > _MOST_TERMS_MADE:
                self._fail(node, f"This makes too many terms: the limit is {MAX_TERMS:,}.")
        return gathered

    def _bare(self, name: str, category: bool = False) -> Factor:
        category = category or name in self._categories
        return Factor(name, "category" if category else "number", (Named.column(name),))

    def _factor(self, node: Node) -> Factor:
        if node.data == "name":
            return self._bare(self._column(node))
        if node.data != "call":
            self._fail(node, "This is no term. Arithmetic goes inside I(), as in I(a / 2).")
        function = node.children[0]
        if _is_category_call(node):
            if (argument := self._sole_argument(node)).data != "name":
                self._fail(argument, f"{function}() takes the name of a column.")
            return self._bare(self._column(argument), category=True)
        if function in (*FUNCTIONS, *OF_TWO, "I"):
            named = self._named(node)
            return Factor(named.name, "number", (named,))
        return self._map(node)

    def _map(self, node: Node) -> Factor:
        name, *given = node.children
        offered = [entry.name for entry in registry.installed()]
        # Nothing but a feature map is ever constructed from a formula's options.
        if name not in offered or not _is_map(name):
            hint = did_you_mean(name, [*FUNCTIONS, "factor", "offset", *filter(_is_map, offered)])
            hint = f" Write {_INSTEAD[name]}." if name in _INSTEAD else hint
            self._fail(node, f"{name} is no function, and no installed feature map.{hint}")
        options = [part.children for part in given if part.data == "option"]
        settings = tuple((str(key), self._constant(value)) for key, value in options)
        arguments = tuple(self._named(part) for part in given if part.data != "option")
        if not arguments or len(dict(settings)) < len(settings):
            self._fail(node, f"{name}() takes one or more columns, and each option once.")
        try:
            registry.create(str(name), dict(settings))
        except InputError as error:
            self._fail(node, str(error))
        spelling = self._names.setdefault((name, arguments, settings), self._spelling(node))
        return Factor(spelling, "map", arguments, str(name), settings)

    def _constant(self, node: Node) -> Any:
        first = node.children[0]
        if node.data == "number":
            return int(first) if first.isdigit() and len(first) < 19 else float(first)
        if node.data == "signed" and node.children[1].data == "number":
            return self._constant(node.children[1]) * (-1 if first == "-" else 1)
        if node.data == "text" or (node.data == "date" and not first[0].isdigit()):
            return first[1:-1]
        if node.data == "list":
            return tuple(map(self._constant, node.children))
        if node.data != "name" or first.lower() not in _CONSTANTS:
            self._fail(node, "An option is a number, true, false, text in quotes, or a [list].")
        return _CONSTANTS[first.lower()]

    def _named(self, node: Node) -> Named:
        """The same expression keeps its first spelling, so that `- log( x )` removes `log(x)`."""
        if node.data == "name":
            return Named.column(self._column(node))
        if sum(len(part.children) // 2 for part in node.iter_subtrees()) > MAX_OPERATIONS:
            self._fail(node, f"This is too long: the limit is {MAX_OPERATIONS} operations.")
        expression = self._expression(node)
        if not any(columns_in(expression)):
            self._fail(node, "This uses no column. A feature map's options are given by name.")
        return Named(self._names.setdefault(expression, self._spelling(node)), expression)

    def _expression(self, node: Node) -> Expression:
        kind, parts = node.data, node.children
        if kind == "name" and parts[0] == "pi" and self._means_pi(node):
            return "number", math.pi
        if kind == "name":
            if (name := self._column(node)) in self._texts:
                self._fail(node, f"{name!r} is a category, so no arithmetic can be done on it.")
            return "column", name
        if kind == "number":
            return "number", float(parts[0])
        if kind == "date":
            cell_type, _, days, _ = read_cell(parts[0].strip("\"'"))
            if cell_type != "date":
                self._fail(node, "There is no such date. If it is arithmetic, put spaces in it.")
            return "number", days
        if kind == "group":
            return self._expression(parts[0])
        if kind == "signed":
            return str(parts[0]), ("number", 0.0), self._expression(parts[1])
        if kind in _CHAINS:
            result = self._expression(parts[0])
            for operator, part in zip(parts[1::2], parts[2::2], strict=True):
                result = str(operator).replace("**", "^"), result, self._expression(part)
            return result
        if kind == "call" and parts[0] in OF_TWO:
            return str(parts[0]), *map(self._expression, self._arguments(node, 2))
        if kind == "dot":
            self._fail(node, "A dot can only be a term, for all other columns. Write this in full.")
        if kind == "text":
            self._fail(node, "Text cannot be compared. Add a column of true and false to the data.")
        if kind != "call" or parts[0] not in (*FUNCTIONS, "I"):
            known = ", ".join([*FUNCTIONS, *OF_TWO])
            self._fail(node, f"Only columns, numbers, arithmetic and {known} can come here.")
        inner = self._expression(self._sole_argument(node))
        return inner if parts[0] == "I" else (str(parts[0]), inner)

    def _sole_argument(self, call: Node) -> Node:
        return self._arguments(call, 1)[0]

    def _arguments(self, call: Node, count: int) -> list[Node]:
        name, *given = call.children
        if len(given) != count or any(part.data == "option" for part in given):
            self._fail(call, f"{name}() takes {'one argument' if count == 1 else 'two arguments'}.")
        return list(given)

    def _means_pi(self, node: Node) -> bool:
        try:
            name = self._find("pi")
        except InputError:
            return True
        if name != "pi":
            self._fail(node, f"Write {name} for the column, or {math.pi} for the number.")
        return False

    def _column(self, node: Node) -> str:
        try:
            return self._find(str(node.children[0]).strip("`"))
        except InputError as error:
            self._fail(node, str(error))

    def _spelling(self, node: Node) -> str:
        written = self._text[node.meta.start_pos : node.meta.end_pos]
        written = re.sub(r"\s*(\^|\*\*)\s*", "^", " ".join(written.split()))
        return written.replace("`", "").replace("( ", "(").replace(" )", ")")

    def _fail(self, node: Node, why: str) -> NoReturn:
        self._fail_at(node.meta.start_pos, node.meta.end_pos, why)

    def _fail_at(self, start: int, end: int, why: str) -> NoReturn:
        """On one line, since terminals and pages show a line break in a message as an escape."""
        text, shown = self._text, 30
        before = "..." * (start > shown) + text[max(start - shown, 0) : start]
        inside = text[start : min(end, start + shown)] + "..." * (end > start + shown)
        after = text[end : end + shown] + "..." * (len(text) > end + shown)
        marked = f"{before}>>{inside}<<{after}"
        raise InputError(f"In the formula {marked!r}, at character {start + 1}: {why}")


def _is_map(name: str) -> bool:
    return hasattr(registry.find(str(name)), "map_features")


def _is_category_call(node: Node) -> bool:
    return bool(node.data == "call" and node.children[0] in ("C", "factor"))


def _added(left: Named, right: Named) -> Named:
    return Named(f"{left.name} + {right.name}", ("+", left.expression, right.expression))
