"""Turn a finished fit into a spec that expects the same result."""

import os
from pathlib import Path

import attrs
import numpy as np

from gradfit.api.result import Result
from gradfit.specs.expectations import Expect, Range, coefficient_names
from gradfit.specs.outcome import Run
from gradfit.specs.spec import Spec

RELATIVE_MARGIN = 1e-6
# A coefficient near zero is only known to the rounding of the other terms.
MARGIN_OF_ALL_TERMS = 1e-9


def pinned(spec: Spec, run: Run, folder: Path) -> Spec:
    """`spec` expecting what `run` gave, with its data's paths rewritten to start from `folder`."""
    result = run.result
    expect = Expect(status=result.status, rows_used=Range(result.rows_used, result.rows_used))
    if run.has_model:
        names, ranges = coefficient_names(result), _theta_ranges(result)
        by_name = dict(zip(names, ranges, strict=True))
        expect = attrs.evolve(expect, theta=by_name if len(by_name) == len(names) else ranges)
    paths = [_relative(spec.folder / file, folder) for file in spec.data.files]
    data = attrs.evolve(spec.data, file=paths[0] if len(paths) == 1 else paths)
    return attrs.evolve(spec, data=data, expect=expect, folder=folder, as_written=None)


def _relative(file: Path, folder: Path) -> str:
    # ".." leads from where a linked folder really is. The file itself may stay a link.
    return Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()


def _theta_ranges(result: Result) -> list[Range]:
    problem, theta = result.problem, result.theta.reshape(len(result.names), -1)
    size = np.hypot(*problem.rows.moments)
    size = np.concatenate([[1.0] * problem.design.intercept, np.where(size > 0, size, np.inf)])
    terms = np.abs(theta) * np.where(np.isfinite(size), size, 0)[:, None]
    margins = RELATIVE_MARGIN * np.abs(theta) + MARGIN_OF_ALL_TERMS * terms.max() / size[:, None]
    return [
        Range(float(f"{value - margin:.9g}"), float(f"{value + margin:.9g}"))
        for value, margin in zip(theta.ravel(), margins.ravel(), strict=True)
    ]
