"""Race gradfit against its peers: `python -m benchmarks.race [RACE ...]`.

Each peer is first tried in a process of its own, at ever tighter tolerances, until its linear
predictions are within 1e-6 of the optimum's, relative to their spread. Those that get there in
time then take turns with gradfit in this process, and the medians are compared.
"""

import functools
import multiprocessing
import statistics
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks import contenders, textbook
from benchmarks.contenders import Contender, ours
from benchmarks.workloads import Data, generate, optimum

ACCURACY = 1e-6
TOLERANCES = [10.0**-k for k in range(2, 15)]
# A peer is given up once it takes this many times as long as the fastest so far.
PATIENCE, LONGEST_SECONDS = 3, 60
# A turn is one run, or as many as fill TURN_SECONDS. Short runs are noisier, and get more turns.
TURN_SECONDS, MOST_RUNS = 0.1, 50
RACE_SECONDS, FEWEST_TURNS, MOST_TURNS = 5, 7, 31


class Race(NamedTuple):
    """`goal` is the speed to reach, as the fastest rival's time over gradfit's."""

    title: str
    goal: float | None
    data: Callable[[], Data]
    answer: Callable[[Data], np.ndarray]
    gradfit: Contender
    rivals: dict[str, Contender]


def _race(title, goal, family, shape, raw, rivals, strengths=0, contender=None) -> Race:
    title = f"{title}, {shape[0]:,} × {shape[1]}, {'raw' if raw else 'standard normal'}"
    data = functools.partial(generate, family, *shape, raw, strengths)
    answer = functools.partial(optimum, family)
    return Race(title, goal, data, answer, contender or ours(family), rivals)


MILLION, WIDE = (1_000_000, 50), (100_000, 200)
RACES = {
    "squares": _race("least squares", 2, "squared_error", MILLION, True, contenders.LEAST_SQUARES),
    "logistic": _race("logistic", 2, "logistic", MILLION, False, contenders.LOGISTIC),
    "logistic-raw": _race("logistic", 4, "logistic", MILLION, True, contenders.LOGISTIC),
    "poisson": _race("Poisson", 4, "poisson", (1_000_000, 20), True, contenders.POISSON),
    "wide": _race("logistic", 3, "logistic", (100_000, 300), True, contenders.LOGISTIC),
    "small": _race("logistic", 1, "logistic", (1000, 10), True, contenders.LOGISTIC),
    "lasso": _race("lasso", 1, "squared_error", WIDE, False, contenders.LASSO, 1),
    "path": _race(
        "50-value lasso path", 1, "squared_error", WIDE, False, contenders.LASSO_PATH, 50
    ),
    "own-cost": _race(
        "a user's logistic cost",
        1 / 1.5,
        "logistic",
        MILLION,
        False,
        {"the built-in cost": ours("logistic")},
        contender=contenders.own_logistic,
    ),
    "textbook": _race(
        "2,000 textbook steps",
        50,
        "squared_error",
        (1_000_000, 3),
        False,
        {"a numpy loop": textbook.steps_by_hand},
        contender=textbook.steps_by_gradfit,
    )._replace(answer=lambda data: textbook.steps_by_hand(data, 0)),
    "quadratic-fit": Race(
        "the quadratic-fit experiment",
        1 / 2,
        textbook.quadratic_data,
        lambda data: textbook.quadratic_by_hand(data, 0),
        textbook.quadratic_by_gradfit,
        {"a numpy loop": textbook.quadratic_by_hand},
    ),
    "dask": _race(
        "logistic on Dask",
        None,
        "logistic",
        MILLION,
        False,
        contenders.DASK_GLM,
        contender=contenders.ours_on_dask,
    ),
}


def error(data: Data, theta: np.ndarray, answer: np.ndarray) -> float:
    """The largest gap in any linear prediction, relative to the spread of the answer's."""
    answer = answer.reshape(len(answer), -1)
    gap = np.reshape(theta, answer.shape) - answer
    return float(np.abs(data.x @ gap[1:] + gap[0]).max() / (data.x @ answer[1:]).std(axis=0).max())


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def _climb(race: str, rival: str, answer: np.ndarray, pipe) -> None:
    warnings.simplefilter("ignore")
    data, fit = RACES[race].data(), RACES[race].rivals[rival]
    few = Data(data.x[:300, :3].copy(), data.y[:300], data.strengths)
    if len(data.y) > len(few.y):
        fit(few, 0.1)  # imports and compilation are not timed
    pipe.send(None)
    for tolerance in TOLERANCES:
        work = functools.partial(fit, data, tolerance)
        seconds, theta = timed(work)
        if seconds < 0.03:  # too short to judge by one run
            seconds = min(timed(work)[0] for _ in range(10))
        pipe.send((tolerance, seconds, error(data, theta, answer)))


def qualify(race: str, rival: str, answer: np.ndarray, allowed: float) -> tuple[float, float] | str:
    """The loosest tolerance that is accurate enough, and its time; or why there is none."""
    context = multiprocessing.get_context("spawn")
    pipe, far_end = context.Pipe()
    process = context.Process(target=_climb, args=(race, rival, answer, far_end))
    process.start()
    far_end.close()
    try:
        pipe.recv()
        for _ in TOLERANCES:
            if not pipe.poll(allowed + 1):
                return f"not accurate within {allowed:.2g} s"
            tolerance, seconds, gap = pipe.recv()
            if gap <= ACCURACY:
                return tolerance, seconds
        return f"never accurate (off by {gap:.0e})"
    except EOFError:
        return "failed"
    finally:
        process.kill()
        process.join()


def peak_memory(work: Callable[[], np.ndarray]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def run(name: str) -> str:
    race = RACES[name]
    data = race.data()
    answer = race.answer(data)
    print(race.title, file=sys.stderr)
    qualified: dict[str, tuple[float, float]] = {}
    for rival in race.rivals:
        allowed = min([LONGEST_SECONDS, *(PATIENCE * s for _, s in qualified.values())])
        outcome = qualify(name, rival, answer, allowed)
        if not isinstance(outcome, str):
            qualified[rival] = outcome
            outcome = "tolerance {:g}, {:.3g} s".format(*outcome)
        print(f"  {rival}: {outcome}", file=sys.stderr)
    fastest = min(seconds for _, seconds in qualified.values())
    field = {
        rival: functools.partial(race.rivals[rival], data, tolerance)
        for rival, (tolerance, seconds) in qualified.items()
        if seconds <= PATIENCE * fastest
    }
    field["gradfit"] = functools.partial(race.gradfit, data, 0)
    gap = error(data, field["gradfit"](), answer)
    if not gap <= ACCURACY:
        raise SystemExit(f"gradfit is off by {gap:.1e} on {race.title}")
    field["bare"] = functools.partial(np.dot, data.x, np.ones(data.x.shape[1]))
    times: dict[str, list[float]] = {runner: [] for runner in field}
    runs = int(np.clip(TURN_SECONDS / fastest, 1, MOST_RUNS))
    turns = int(np.clip(RACE_SECONDS / fastest, FEWEST_TURNS, MOST_TURNS))
    for _ in range(1 + turns):  # the first turn warms up
        for runner, work in field.items():
            time.sleep(0.2)  # let the last runner's threads go idle
            times[runner].append(statistics.median(timed(work)[0] for _ in range(runs)))
    median = {runner: statistics.median(seconds[1:]) for runner, seconds in times.items()}
    bare, own = median.pop("bare"), median.pop("gradfit")
    best = min(median, key=median.__getitem__)
    memory = [peak_memory(field[runner]) / data.x.nbytes for runner in ("gradfit", best)]
    shown = "{:.0%} / {:.0%}".format(*memory) if data.x.nbytes > 1e7 else ""
    passes = f"{own / bare:.0f}" if data.x.nbytes > 1e7 else ""
    cells = [
        race.title,
        best,
        f"**{median[best] / own:.3g}×**",
        f"{race.goal:.2g}×" if race.goal else "",
    ]
    return "| " + " | ".join([*cells, f"{own * 1e3:.3g}", passes, shown, f"{gap:.0e}"]) + " |"


def main() -> None:
    names = sys.argv[1:] or list(RACES)
    if unknown := set(names) - set(RACES):
        raise SystemExit(f"No race {', '.join(unknown)}. There are: {', '.join(RACES)}.")
    warnings.simplefilter("ignore")
    print("| workload | fastest rival | speed | floor | ms | in `X @ θ` | memory | error |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name in names:
        print(run(name), flush=True)


if __name__ == "__main__":
    main()
