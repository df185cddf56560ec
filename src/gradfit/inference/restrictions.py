"""Linear restrictions on coefficients, parsed (never executed) from text such as "a = b, c = 1"."""

import ast
import itertools
import re
from collections.abc import Sequence

import numpy as np

from gradfit.core.errors import InputError, did_you_mean
from gradfit.core.values import Array
from gradfit.tables.names import listed, matching_columns

MAX_CHARACTERS = 20_000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def read_restrictions(text: str, names: Sequence[str]) -> tuple[list[int], Array, Array]:
    """The positions of the names that the text uses, and R and c for Rθ = c in those."""
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_CHARACTERS:
        raise InputError(
            f"A hypothesis is text of up to {MAX_CHARACTERS:,} characters, such as 'a = b, c = 0'."
        )
    positions = {name: at for at, name in enumerate(names) if name in text}
    bare = [name for name in positions if name and not re.fullmatch(_NUMBER, name)]
    known = "|".join(map(re.escape, sorted(bare, key=len, reverse=True))) or "(?!)"
    used: dict[str, int] = {}

    def replace(match: re.Match[str]) -> str:
        if match["number"]:
            return f" {float(match['number'])!r} "
        name = match["quoted"] or match["known"] or match["unknown"]
        if name not in positions and len(alike := matching_columns(name, names)) == 1:
            positions[name := alike[0]] = names.index(alike[0])
        if name not in positions:
            hint = did_you_mean(name, names) or " Put backticks around a name with signs in it."
            if text.startswith("(", match.end()):  # only the start of a name such as I(a>5)
                name += "".join(text[match.end() :].partition(")")[:2])
                hint = did_you_mean(name, names)
            elif by_class := [
                other for other in names if other.endswith(f": {name.split(':')[-1]}")
            ]:
                hint = f" Each class has its own, such as {by_class[-1]!r}."
            elif ":" in name:
                hint = " A product is named with *, as in a*b or a*group=x."
            elif any(other.startswith(f"{name}=") for other in names):
                hint = " It is a category, and anova tests all its levels at once."
            raise InputError(f"The model has no coefficient {name!r}.{hint}")
        return f" c{used.setdefault(name, len(used))} "

    words = rf"`(?P<quoted>[^`]+)`|(?P<known>{known})(?![\w.])|(?P<number>{_NUMBER})(?![\w.])"
    plain = re.sub(rf"{words}|(?P<unknown>[^\s=,+*/()<>!;-]+)", replace, text)
    rows = []
    try:
        for equation in filter(str.strip, plain.split(",")):
            sides = [ast.parse(side.strip(), mode="eval") for side in re.split("==?", equation)]
            forms = [_linear_form(side.body, len(used)) for side in sides]
            rows += [left - right for left, right in itertools.pairwise(forms)] or forms
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        rows = []
    if not (rows and all(row[1:].any() and np.isfinite(row).all() for row in rows)):
        products = [name for name in names if "*" in name and "*" in text]
        raise InputError(
            f"Cannot read the hypothesis {text[:200]!r}. It must be equations that are linear in "
            "the coefficients, with commas between them, such as 'a = b, 2*c = 1'."
            + f" Its products are named {listed(products)}."
            * bool(products)
        )
    matrix = np.array(rows)
    return [positions[name] for name in used], matrix[:, 1:], -matrix[:, 0]


def _linear_form(node: ast.expr, size: int) -> Array:
    """An expression's constant, followed by its coefficient on each name."""
    form = np.zeros(size + 1)
    match node:
        case ast.Constant(value=float(value)):
            form[0] = value
        case ast.Name(id=name):
            form[int(name[1:]) + 1] = 1.0
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            form = _linear_form(node.operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(op=operator):
            left, right = _linear_form(node.left, size), _linear_form(node.right, size)
            if isinstance(operator, ast.Add | ast.Sub):
                form = left + right if isinstance(operator, ast.Add) else left - right
            elif isinstance(operator, ast.Mult) and not (left[1:].any() and right[1:].any()):
                form = left * right[0] if left[1:].any() else left[0] * right
            elif isinstance(operator, ast.Div) and right[0] and not right[1:].any():
                form = left / right[0]
            else:
                raise ValueError
        case _:
            raise ValueError
    return form
