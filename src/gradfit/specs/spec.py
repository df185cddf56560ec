"""A spec: a fit written down as data, with what must be true of it."""

import os
from pathlib import Path
from typing import Any, Final, Literal, Self

import attrs

from gradfit.core.composition import Composition
from gradfit.core.errors import InputError
from gradfit.fitting.composing import checked
from gradfit.inference.covariance import kind_of
from gradfit.specs.data import ORIGINS, Data
from gradfit.specs.expectations import Expect
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.questions import Questions
from gradfit.specs.structure import Fault, unstructure

# A version 1 spec is read as it stands. docs/reference/spec-format.md lists what differs.
VERSION: Final = 2
DEFAULT_FOLDS = 5
SUMMARY_KEYS = ("errors", "level", "lags", "exponentiate")
_INTERNAL = {"internal": True}


@attrs.frozen(kw_only=True)
class RunEntry:
    """A label or expectations for some runs of a sweep.

    Attributes:
        when: The swept values that pick the runs. A swept plugin may be given by its name alone.
        label: A name for the run, which `when` must then pick alone.
        expect: What must be true of those runs, besides the spec's own `expect`.
    """

    when: dict[str, Any]
    label: str | None = None
    expect: Expect | None = None


@attrs.frozen(kw_only=True)
class Choose:
    """What cross-validation chooses among.

    Attributes:
        degree: The degrees of a polynomial.
        ridge: A ridge's strengths, or auto.
        lasso: A lasso's strengths, or auto.
        rule: The lowest held-out loss, or the simplest model within one standard error of it.
    """

    degree: list[int] | None = None
    ridge: list[float] | Literal["auto"] | None = None
    lasso: list[float] | Literal["auto"] | None = None
    rule: Literal["lowest", "one_se"] | None = None

    def __attrs_post_init__(self) -> None:
        if self.degree is None and self.ridge is None and self.lasso is None:
            raise InputError("Give degree, ridge or lasso to choose among.")


@attrs.frozen(kw_only=True)
class Spec:
    """A gradfit spec: data, plugins and what must be true of the fit.

    Attributes:
        version: The version of this format.
        title: A heading for tables, pictures and reports.
        source: Where the experiment or its data comes from.
        description: What it shows.
        notes: Further remarks.
        seed: For generated data, held-out rows and any plugin that takes a seed and is given none.
        data: The rows to fit.
        fit_intercept: Whether θ begins with an intercept.
        initial_theta: Where the descent starts.
        plugins: Each is a name, or `name: {option: value}`. A role left empty gets its default.
        errors: The kind of standard errors: model, sandwich, hc3, cluster, newey_west or another
            plugin. Left out, the one that suits the fit.
        level: The level of the confidence intervals. Left out, 0.95.
        lags: How many rows back Newey-West errors allow for correlation.
        exponentiate: Show odds or rate ratios in place of the coefficients.
        holdout: Also score the model on this share of the rows, after a fit to the others.
        cv: Also score the model by cross-validation with this many folds.
        split: Which rows are held out: random ones, with clusters kept whole, or later ones, going
            forward in time. Left out, random.
        choose: Degrees and penalty strengths, of which held-out rows pick the best.
        questions: What to ask of the fit.
        expect: What must be true of every run.
        sweep: Settings, each with a list of values. There is a run for each combination.
        runs: Labels and expectations for single runs of the sweep.
    """

    version: Literal[1, 2]
    title: str | None = None
    source: str | None = None
    description: str | None = None
    notes: list[str] = attrs.Factory(list)
    seed: int | None = None
    data: Data
    fit_intercept: bool = True
    initial_theta: list[float | list[float]] | None = None
    plugins: list[PluginEntry] = attrs.Factory(list)
    errors: str | None = None
    level: float | None = None
    lags: int | None = None
    exponentiate: bool = False
    holdout: float | None = None
    cv: int | None = None
    split: Literal["random", "forward"] | None = None
    choose: Choose | None = None
    questions: Questions = attrs.Factory(Questions)
    expect: Expect | None = None
    sweep: dict[str, list[Any]] = attrs.Factory(dict)
    runs: list[RunEntry] = attrs.Factory(list)

    path: Path | None = attrs.field(default=None, metadata=_INTERNAL)
    # Where the data's paths start from.
    folder: Path = attrs.field(default=Path(), metadata=_INTERNAL)
    as_written: str | None = attrs.field(default=None, metadata=_INTERNAL, repr=False)

    def __attrs_post_init__(self) -> None:
        if self.seed is not None and self.seed < 0:
            raise Fault(("seed",), "The seed cannot be negative.")
        if self.level is not None and not 0 < self.level < 1:
            raise Fault(("level",), "level must be above 0 and below 1, such as 0.95.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise Fault(("holdout",), "holdout must be above 0 and below 1.")
        if self.cv is not None and self.cv < 2:
            raise Fault(("cv",), "cv must be 2 or more folds.")
        if self.cv and self.holdout:
            raise Fault(("cv",), "Give holdout or cv, not both.")
        if self.split and not (self.validates or {"cv", "holdout"} & self.sweep.keys()):
            raise Fault(("split",), "split needs holdout or cv.")
        composition = Composition()
        for at, entry in enumerate(self.plugins):
            try:
                composition.add(checked(entry.create()))
            except InputError as error:
                raise Fault(("plugins", at), str(error)) from None
        try:
            kind_of(self.errors, self.lags, [plugin.instance for plugin in composition.plugins])
        except InputError as error:
            key = "lags" if str(error).startswith("lags") else "errors"
            raise Fault((key,), str(error)) from None

    @property
    def name(self) -> str:
        # It names the output folder, so "..", from a file called "...yaml", will not do.
        return (self.path.stem.strip(".") or "spec") if self.path else "fit"

    @property
    def validates(self) -> bool:
        """Whether it scores held-out rows."""
        return bool(self.cv or self.holdout or self.choose)

    @property
    def heading(self) -> str:
        return self.title or self.name

    @property
    def text(self) -> str:
        """The YAML that gives this spec."""
        from gradfit.specs.document import to_yaml

        return self.as_written or to_yaml(unstructure(self))

    @property
    def summary_options(self) -> dict[str, Any]:
        """The options of `Result.summary` that the spec sets."""
        given = {key: getattr(self, key) for key in SUMMARY_KEYS}
        return {key: value for key, value in given.items() if value is not None}

    @property
    def how_to_supply(self) -> str | None:
        """What to do, if the data is the user's to supply and has not been."""
        if self.data.supply is None:
            return None
        return f"{self.data.supply.strip()} Then run the spec with --data FILE."

    def using(
        self, data: str | os.PathLike[str] | None = None, seed: int | None = None, **reading: Any
    ) -> Self:
        """This spec on another file, with another seed, or with other options for the reader."""
        changes: dict[str, Any] = {} if seed is None else {"seed": seed}
        if data is not None:
            reading |= dict.fromkeys([*ORIGINS, "columns"]) | {"file": os.fspath(data)}
            changes["folder"] = Path()
        if reading:
            changes["data"] = attrs.evolve(self.data, **reading)
        replaced = [*changes.keys() & {"seed"}, *(f"data.{key}" for key in reading)]
        for setting in self.sweep:
            if ".".join(setting.split(".")[:2]) in replaced or (reading and setting == "data"):
                raise InputError(f"{self.name} sweeps {setting}, so that cannot be replaced.")
        return attrs.evolve(self, as_written=None, **changes) if changes else self
