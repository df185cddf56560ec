"""How time and memory grow, and what importing costs: `python -m benchmarks.scaling`."""

import argparse
import functools
import statistics
import sys
import tracemalloc

import numpy as np

import gradfit
from benchmarks import doors, tables, workloads
from benchmarks.worker import timed
from benchmarks.workloads import Draw


def import_seconds(module: str) -> float:
    script = (
        f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    )
    return float(doors.output([sys.executable, "-c", script]))


def median_ratio(draw: Draw, first, second) -> float:
    first(), second()  # to warm up
    return statistics.median(first() / second() for _ in range(draw.size(7, 1)))


def traced_peak(work) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def fit_seconds(x: np.ndarray, y: np.ndarray) -> float:
    return timed(functools.partial(gradfit.fit, x, y))[0]


def dense(draw: Draw) -> None:
    print("| 50 raw columns | time for 2,000,000 rows over 200,000 | memory, C order | Fortran |")
    print("|---|--:|--:|--:|")
    for family in ("squared_error", "logistic"):
        x, y, _ = workloads.tall(draw, family, 2_000_000, 50, raw=True)
        many, few = (functools.partial(fit_seconds, x[:n], y[:n]) for n in (len(y), len(y) // 10))
        cells = [family, f"{median_ratio(draw, many, few):.1f}×"]
        for order in "CF":
            ordered = np.asarray(x[: len(y) // 2], order=order)
            peak = traced_peak(functools.partial(gradfit.fit, ordered, y[: len(ordered)]))
            cells.append(f"{peak / ordered.nbytes:.0%}")
        print("| " + " | ".join(cells) + " |", flush=True)


def categories(draw: Draw) -> None:
    def seconds(family: str, rows: int, levels: int):
        data = workloads.table(draw, family, rows, 5, (levels, 20))
        return lambda: timed(lambda: tables.gradfit_model(family, data, 0))[0]

    print("\n| 5 numbers and 2 categories, from 220,000 rows and 220 levels ", end="")
    print("| time for 10× the rows | 10× the levels | both |\n|---|--:|--:|--:|")
    for family in ("squared_error", "poisson"):
        base = seconds(family, 220_000, 220)
        larger = [(2_200_000, 220), (220_000, 2200), (2_200_000, 2200)]
        ratios = (median_ratio(draw, seconds(family, *size), base) for size in larger)
        print(f"| {family} | " + " | ".join(f"{ratio:.1f}×" for ratio in ratios) + " |", flush=True)


def files(draw: Draw) -> None:
    print("\n| `gradfit fit` on a CSV of, MB | peak memory, MB |\n|--:|--:|")
    for rows in (250_000, 1_000_000, 4_000_000):
        command = doors.fit_command(workloads.to_write(draw, rows, 20))
        size, peak = command[-1].stat().st_size, doors.peak_memory(command)
        print(f"| {size / 1e6:,.0f} | {peak / 1e6:,.0f} |", flush=True)


def imports(draw: Draw) -> None:
    ratio = median_ratio(draw, lambda: import_seconds("gradfit"), lambda: import_seconds("numpy"))
    print(f"\n`import gradfit` takes {ratio:.1f} times as long as `import numpy`.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="tiny data, to test the harness")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="changes the data")
    options = parser.parse_args()
    for part in (dense, categories, files, imports):
        part(Draw(options.seed, options.smoke))


if __name__ == "__main__":
    main()
