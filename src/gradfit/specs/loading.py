"""Find a spec's file, read it and check it."""

import functools
import operator
import os
import re
from pathlib import Path
from typing import Any

import attrs

from gradfit.core.errors import InputError, did_you_mean
from gradfit.specs.generating import MAX_CELLS
from gradfit.specs.spec import VERSION, Spec
from gradfit.specs.structure import Fault, Place, structure
from gradfit.specs.sweep import expand
from gradfit.tables.names import matching_columns

SUFFIXES = (".yaml", ".yml")


def load_spec(path: str | os.PathLike[str]) -> Spec:
    """Read and check a spec, given as a file or as the name of a built-in one."""
    from gradfit.specs.document import Document

    file = _file_or_built_in(Path(path))
    document = Document.read(file)
    try:
        _check_version(document.content)
        spec: Spec = structure(document.content, Spec)
        if spec.version > 1:  # version 1 did none of this
            _refuse_empty_checks(document.content)
            if _keep_levels_as_written(document.content, document.spellings):
                spec = structure(document.content, Spec)
            spec = _with_cells_as_written(spec, document.spellings)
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


def _refuse_empty_checks(content: dict[str, Any]) -> None:
    """`expect`, or a key of it, with nothing after it would pass, whatever the fit gave."""
    owners = {(): content} | {("runs", at): run for at, run in enumerate(content.get("runs", ()))}
    for place, owner in owners.items():
        if "expect" not in owner:
            continue
        inner = [(["expect", key], value) for key, value in (owner["expect"] or {}).items()]
        for keys, value in [(["expect"], owner["expect"]), *inner]:
            if value in (None, {}, []):
                raise Fault((*place, *keys), f"{keys[-1]!r} is empty, so it checks nothing.")


def _keep_levels_as_written(content: Any, spellings: dict[Place, str]) -> bool:
    """YAML reads the codes 1.10 and 01 as 1.1 and 1. Restore them, and say if there were any."""
    changed = False
    for place, written in spellings.items():
        path = ".".join(key for key in place if isinstance(key, str))
        if re.match(r"(sweep\.|runs\.when\.)?data\.levels\.", path):
            functools.reduce(operator.getitem, place[:-1], content)[place[-1]] = written
            changed = True
    return changed


def _with_cells_as_written(spec: Spec, spellings: dict[Place, str]) -> Spec:
    """The same for inline rows, where a cell is a code if it has a leading zero or is a level."""
    if not any(place[:2] == ("data", "rows") for place in spellings):
        return spec
    categories = list(
        {str(name) for run in expand(spec) for name in run.spec.data.read_options.text}
    )
    names, rows = spec.data.columns or [], [list(row) for row in spec.data.rows or []]
    for place, written in spellings.items():
        match place:
            case ("data", "rows", int(number), int(at)):
                if re.fullmatch(r"0\d+", written) or matching_columns(names[at], categories):
                    rows[number][at] = written
    return attrs.evolve(spec, data=attrs.evolve(spec.data, rows=rows))


def _check_version(content: Any) -> None:
    """A newer format's keys would otherwise be taken for misspellings."""
    version = content.get("version") if isinstance(content, dict) else None
    if type(version) is int and version > VERSION:
        raise Fault(
            ("version",),
            f"This spec has version {version}, and this gradfit reads up to {VERSION}. Upgrade it.",
        )
