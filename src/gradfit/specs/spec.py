"""A spec: a fit written down as data, with what must be true of it."""

import os
from pathlib import Path
from typing import Any, Final, Literal, Self

import attrs

from gradfit.core.composition import Composition
from gradfit.core.errors import InputError, did_you_mean
from gradfit.specs.data import ORIGINS, Data
from gradfit.specs.document import Document, Fault, to_yaml
from gradfit.specs.expectations import Expect
from gradfit.specs.generating import MAX_CELLS
from gradfit.specs.plugin_entry import PluginEntry
from gradfit.specs.structure import structure, unstructure
from gradfit.specs.sweep import RunEntry, expand

VERSION: Final = 1
SUFFIXES = (".yaml", ".yml")
_INTERNAL = {"internal": True}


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
        holdout: Also score the model on this share of the rows, after a fit to the others.
        cv: Also score the model by cross-validation with this many folds.
        expect: What must be true of every run.
        sweep: Settings, each with a list of values. There is a run for each combination.
        runs: Labels and expectations for single runs of the sweep.
    """

    version: Literal[1]
    title: str | None = None
    source: str | None = None
    description: str | None = None
    notes: list[str] = attrs.Factory(list)
    seed: int | None = None
    data: Data
    fit_intercept: bool = True
    initial_theta: list[float | list[float]] | None = None
    plugins: list[PluginEntry] = attrs.Factory(list)
    holdout: float | None = None
    cv: int | None = None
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
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise Fault(("holdout",), "holdout must be above 0 and below 1.")
        if self.cv is not None and self.cv < 2:
            raise Fault(("cv",), "cv must be 2 or more folds.")
        if self.cv and self.holdout:
            raise Fault(("cv",), "Give holdout or cv, not both.")
        composition = Composition()
        for at, entry in enumerate(self.plugins):
            try:
                composition.add(entry.create())
            except InputError as error:
                raise Fault(("plugins", at), str(error)) from None

    @property
    def name(self) -> str:
        # It names the output folder, so "..", from a file called "...yaml", will not do.
        return (self.path.stem.strip(".") or "spec") if self.path else "fit"

    @property
    def heading(self) -> str:
        return self.title or self.name

    @property
    def text(self) -> str:
        """The YAML that gives this spec."""
        return self.as_written or to_yaml(unstructure(self))

    @property
    def how_to_supply(self) -> str | None:
        """What to do, if the data is the user's to supply and has not been."""
        if self.data.supply is None:
            return None
        return f"{self.data.supply.strip()} Then run the spec with --data FILE."

    @property
    def inputs(self) -> list[Path]:
        """Every file that running it reads."""
        files = [self.folder / file for run in expand(self) for file in run.spec.data.files]
        return list(dict.fromkeys([self.path, *files] if self.path else files))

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


def load_spec(path: str | os.PathLike[str]) -> Spec:
    """Read and check a spec, given as a file or as the name of a built-in one."""
    file = _file_or_built_in(Path(path))
    document = Document.read(file)
    try:
        _check_version(document.content)
        spec: Spec = structure(document.content, Spec)
        sizes = [run.spec.data.generate.cells for run in expand(spec) if run.spec.data.generate]
        if sum(sizes) > MAX_CELLS:
            raise Fault(("sweep",), f"Its runs generate over the limit of {MAX_CELLS:,} values.")
    except Fault as fault:
        raise document.located(fault) from None
    return attrs.evolve(spec, path=file, folder=file.parent, as_written=document.text)


def builtin_specs() -> dict[str, Path]:
    """The specs that come with gradfit, by name."""
    package = Path(__file__).parents[1]
    folder = package / "builtin_specs"
    # An editable install has them only at the root of the repository.
    files = specs_in(folder if folder.is_dir() else package.parents[1] / "specs")
    return {file.stem: file for file in files}


def specs_in(folder: Path) -> list[Path]:
    """The YAML files directly in a folder."""
    visible = (file for file in folder.glob("[!.]*") if file.is_file())
    return sorted(file for file in visible if file.suffix.lower() in SUFFIXES)


def _file_or_built_in(path: Path) -> Path:
    if path.is_file():
        return path
    built_in = builtin_specs()
    if str(path) in built_in:
        return built_in[str(path)]
    near = [*built_in, *map(str, specs_in(path.parent))]
    hint = did_you_mean(str(path), near) or f" The built-in specs are: {', '.join(built_in)}."
    raise InputError(f"{path} is neither a spec file nor the name of a built-in spec.{hint}")


def _check_version(content: Any) -> None:
    """A newer format's keys would otherwise be taken for misspellings."""
    version = content.get("version") if isinstance(content, dict) else None
    if type(version) is int and version > VERSION:
        raise Fault(
            ("version",),
            f"This spec has version {version}, and this gradfit reads up to {VERSION}. Upgrade it.",
        )
