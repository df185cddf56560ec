"""Turn a finished fit into a spec that expects the same result."""

import os
from pathlib import Path

import attrs
import numpy as np

from gradfit.api.result import Result
from gradfit.report.coefficients import coefficient_names, column_moments, largest
from gradfit.specs.data import STANDARD_INPUT
from gradfit.specs.expectations import Expect, Range
from gradfit.specs.outcome import Run
from gradfit.specs.spec import Spec

RELATIVE_MARGIN = 1e-6
# A coefficient near zero is only known to the rounding of the other terms.
MARGIN_OF_ALL_TERMS, ROUNDING = 1e-9, 1e-14
# Many more would pass the limit on a spec's size.
MOST_PINNED = 1_000


def pinned(spec: Spec, run: Run, folder: Path) -> Spec:
    """`spec` expecting what `run` gave, with its data's paths rewritten to start from `folder`."""
    result = run.result
    expect = Expect(status=result.status, rows_used=Range(result.rows_used, result.rows_used))
    if run.has_model and result.names:
        expect = attrs.evolve(expect, theta=_theta_ranges(result))
    if STANDARD_INPUT in spec.data.files:
        data = attrs.evolve(spec.data, file=None, supply="The rows came from standard input.")
    else:
        paths = [_relative(path, folder) for path in spec.data.paths(spec.folder)]
        data = attrs.evolve(spec.data, file=paths[0] if len(paths) == 1 else paths)
    return attrs.evolve(spec, data=data, expect=expect, folder=folder, as_written=None)


def _relative(file: Path, folder: Path) -> str:
    # ".." leads from where a linked folder really is. The file itself may stay a link.
    file = file.parent.resolve() / file.name
    try:
        return Path(os.path.relpath(file, folder.resolve())).as_posix()
    except ValueError:  # no relative path leads to another Windows drive
        return file.as_posix()


def _theta_ranges(result: Result) -> dict[str, Range] | list[Range]:
    theta, (mean, spread) = result.theta.reshape(len(result.names), -1), column_moments(result)
    size = np.hypot(mean, spread)
    spread = spread if result.problem.layout.intercept else size
    varying, whole = (np.abs(theta.T * own).max() for own in (spread, size))
    # The intercept absorbs the terms' means, so they affect a slope only through rounding.
    of_terms = np.where(spread > 0, varying + ROUNDING / MARGIN_OF_ALL_TERMS * whole, whole)
    of_terms /= np.where(spread > 0, spread, np.where(size > 0, size, np.inf))
    margins = RELATIVE_MARGIN * np.abs(theta) + MARGIN_OF_ALL_TERMS * of_terms[:, None]
    rows = largest(result, max(1, MOST_PINNED // theta.shape[1]))
    names = np.array(coefficient_names(result), object).reshape(theta.shape)[rows].ravel()
    ranges = [
        Range(float(f"{value - margin:.9g}"), float(f"{value + margin:.9g}"))
        for value, margin in zip(theta[rows].ravel(), margins[rows].ravel(), strict=True)
    ]
    by_name = dict(zip(names, ranges, strict=True))
    return ranges if len(by_name) < len(ranges) == theta.size else by_name
