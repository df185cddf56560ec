"""How time and memory grow, and what importing costs: `python -m benchmarks.scaling`."""

import functools
import statistics
import subprocess
import sys

import numpy as np

import gradfit
from benchmarks.race import peak_memory, timed
from benchmarks.workloads import generate

TURNS = 7


def import_seconds(module: str) -> float:
    script = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script]))


def median_ratio(first, second) -> float:
    return statistics.median(first() / second() for _ in range(TURNS))


def fit_seconds(x: np.ndarray, y: np.ndarray) -> float:
    return timed(functools.partial(gradfit.fit, x, y))[0]


def main() -> None:
    print("| 50 raw columns | time for 2,000,000 rows over 200,000 | memory, C order | Fortran |")
    print("|---|--:|--:|--:|")
    for family in ("squared_error", "logistic"):
        x, y, _ = generate(family, 2_000_000, 50, raw=True)
        many, few = (functools.partial(fit_seconds, x[:n], y[:n]) for n in (2_000_000, 200_000))
        cells = [family, f"{median_ratio(many, few):.1f}×"]
        for order in "CF":
            ordered = np.asarray(x[:1_000_000], order=order)
            peak = peak_memory(functools.partial(gradfit.fit, ordered, y[:1_000_000]))
            cells.append(f"{peak / ordered.nbytes:.0%}")
        print("| " + " | ".join(cells) + " |")
    ratio = median_ratio(lambda: import_seconds("gradfit"), lambda: import_seconds("numpy"))
    print(f"\n`import gradfit` takes {ratio:.1f} times as long as `import numpy`.")


if __name__ == "__main__":
    main()
