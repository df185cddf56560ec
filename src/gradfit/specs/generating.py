"""Seeded data with known coefficients."""

import math
import re

import attrs
import numpy as np

from gradfit.core.errors import InputError
from gradfit.core.values import Array
from gradfit.specs.structure import Fault, suggest

MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000
TARGET = "y"


@attrs.frozen(kw_only=True)
class Draw:
    """How one column's values come about. Give one of `uniform`, `normal` and `steps`.

    Attributes:
        uniform: Random between [low, high].
        normal: Random with [mean, standard deviation].
        steps: Evenly spaced over [first, last].
        sorted: Whether the values are then put in rising order.
        whole: Whether they are rounded down to whole numbers, such as the levels of a category.
    """

    uniform: list[float] | None = None
    normal: list[float] | None = None
    steps: list[float] | None = None
    sorted: bool = False
    whole: bool = False

    def __attrs_post_init__(self) -> None:
        given = [kind for kind in ("uniform", "normal", "steps") if getattr(self, kind) is not None]
        if len(given) != 1:
            raise InputError("Give exactly one of uniform, normal and steps.")
        pair = getattr(self, given[0])
        if len(pair) != 2 or not math.isfinite(float(pair[1]) - float(pair[0])):
            raise Fault((given[0],), f"{given[0]!r} must be a list of two finite numbers.")
        if self.uniform and pair[1] < pair[0]:
            raise Fault(("uniform",), "'uniform' must be [low, high], in that order.")
        if self.normal and pair[1] < 0:
            raise Fault(("normal",), "The standard deviation in 'normal' cannot be negative.")

    def values(self, rows: int, random: "np.random.Generator") -> Array:
        first, second = map(float, self.uniform or self.normal or self.steps or ())
        if self.steps:
            values = np.linspace(first, second, rows)
        else:
            values = (random.uniform if self.uniform else random.normal)(first, second, rows)
        values = np.floor(values) if self.whole else values
        return np.sort(values) if self.sorted else values


@attrs.frozen(kw_only=True)
class Outcome:
    """A target whose linear prediction is the polynomial. Give one of these.

    Attributes:
        negative_binomial: The shape of counts, with a log link.
        tweedie: The [power, dispersion] of amounts, with a log link.
        ordinal: The rising cuts between classes 0, 1, 2 and so on.
        censored: The [lowest, highest] value that is recorded. Any beyond shows as that limit.
    """

    negative_binomial: float | None = None
    tweedie: list[float] | None = None
    ordinal: list[float] | None = None
    censored: list[float] | None = None

    def __attrs_post_init__(self) -> None:
        shape, tweedie, cuts, limits = given = attrs.astuple(self, recurse=False)
        if given.count(None) != 3:
            raise InputError("Give just one of negative_binomial, tweedie, ordinal and censored.")
        if limits is not None and not (len(limits) == 2 and limits[0] < limits[1]):
            raise Fault(("censored",), "Give [lowest, highest], with .inf for no limit.")
        if shape is not None and not 1e-3 <= shape <= 1e9:
            raise Fault(("negative_binomial",), "The shape must be from 0.001 to 1e9.")
        if tweedie is not None and not (
            len(tweedie) == 2 and 1.001 <= tweedie[0] <= 1.999 and 1e-3 <= tweedie[1] <= 1e9
        ):
            raise Fault(("tweedie",), "Give a power between 1 and 2, and a dispersion from 0.001.")
        if cuts is not None and not (cuts and (np.diff(cuts) > 0).all()):
            raise Fault(("ordinal",), "Give one or more cuts, in rising order.")

    def values(self, z: Array, random: "np.random.Generator") -> Array:
        if self.censored:
            return z.clip(float(self.censored[0]), float(self.censored[1]))
        if not (np.abs(z) <= 25).all():
            raise InputError("For an 'outcome', the polynomial must stay between -25 and 25.")
        if self.ordinal:
            return np.digitize(z + random.logistic(size=len(z)), self.ordinal).astype(float)
        if shape := self.negative_binomial:
            return random.poisson(random.gamma(shape, np.exp(z) / shape)).astype(float)
        power, dispersion = list(self.tweedie or ())
        events = random.poisson(np.exp((2 - power) * z) / (dispersion * (2 - power)))
        scale = dispersion * (power - 1) * np.exp((power - 1) * z)
        return np.asarray(random.gamma(events * (2 - power) / (power - 1), scale))


@attrs.frozen(kw_only=True)
class Generate:
    """Inputs drawn in the order given, then noise, and a target `y` that is a polynomial in them.

    Attributes:
        rows: How many rows.
        inputs: Each input's name, and how it is drawn.
        coefficients: The true coefficient of each term: `intercept`, `x`, `x^2`, `a*b`.
        noise: What is added to `y`.
        outcome: A distribution from which `y` is then drawn.
    """

    rows: int
    inputs: dict[str, Draw]
    coefficients: dict[str, float]
    noise: Draw | None = None
    outcome: Outcome | None = None

    def __attrs_post_init__(self) -> None:
        if not 1 <= self.rows <= MAX_ROWS:
            raise Fault(("rows",), f"'rows' must be from 1 to the limit of {MAX_ROWS:,}.")
        for name in self.inputs:
            if name in (TARGET, "intercept") or not re.fullmatch(r"[^*^]+", name):
                rule = f"cannot be {TARGET} or intercept, or hold * or ^"
                raise Fault(("inputs", name), f"The name of an input {rule}.")
        if self.cells > MAX_CELLS:
            raise Fault(("rows",), f"It generates over the limit of {MAX_CELLS:,} values.")

    @property
    def cells(self) -> int:
        """How many values it takes to make."""
        factors = sum(len(self._factors(term)) for term in self.coefficients)
        return self.rows * max(len(self.inputs), factors)

    def columns(self, seed: int) -> dict[str, Array]:
        random = np.random.default_rng(seed)
        inputs = {name: draw.values(self.rows, random) for name, draw in self.inputs.items()}
        target = np.zeros(self.rows)
        with np.errstate(all="ignore"):  # the fit names the row of any overflow
            for term, coefficient in self.coefficients.items():
                powers = (inputs[name] ** power for name, power in self._factors(term))
                target += float(coefficient) * math.prod(powers)
            if self.noise:
                target += self.noise.values(self.rows, random)
        return {**inputs, TARGET: self.outcome.values(target, random) if self.outcome else target}

    def _factors(self, term: str) -> list[tuple[str, int]]:
        """A term's name is looked up part by part, and never evaluated."""
        factors = []
        for factor in [] if term == "intercept" else term.split("*"):
            name, raised, power = (part.strip() for part in factor.partition("^"))
            if name not in self.inputs:
                hint = suggest(name, ["intercept", *self.inputs])
                raise Fault(("coefficients", term), f"There is no input {name!r}.{hint}")
            if raised and not re.fullmatch(r"[0-9]{1,2}", power):
                raise Fault(("coefficients", term), "A power is a whole number below 100.")
            factors.append((name, int(power or 1)))
        return factors
