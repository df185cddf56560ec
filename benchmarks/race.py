"""Race gradfit against its peers: `python -m benchmarks.race [--quick] [NAME ...]`.

Each peer gets its natural form of input, and ever tighter tolerances until it is within 1e-6 of an
answer computed without gradfit. Those that get there in time then take turns with gradfit, which
has its default settings, and the medians are compared. Memory is the rise in peak resident memory
during a fresh process's first full fit, or the whole peak of a command.

adelie needs numpy below 2: set GRADFIT_ADELIE_PYTHON to the Python of an environment that has it.
Data, answers and tolerances are kept in build/benchmarks, about 3 GB a seed, which may be deleted.
"""

import argparse
import contextlib
import math
import statistics
import sys
import time
from typing import NamedTuple

from benchmarks.definitions import CACHE
from benchmarks.races import RACES
from benchmarks.worker import GRADFIT, Failed, Worker
from benchmarks.workloads import Draw, Skipped

ACCURACY = 1e-6
TOLERANCES = [10.0**-k for k in range(2, 17)]
# The speed aimed for on every row. It is shown in brackets where no floor is set.
GOAL = 2
# A peer is given up once it takes this many times as long as the fastest so far.
PATIENCE, LONGEST_SECONDS = 3, 60
# A turn is one run, or as many as fill TURN_SECONDS.
TURN_SECONDS, MOST_RUNS = 0.1, 50
# Less memory than this is not worth showing.
SHOWN_BYTES = 20e6
HEADING = (
    "| race | work | fastest rival | speed | floor | met | ms | rival's ms | MB | error |\n"
    "|---|---|---|--:|--:|---|--:|--:|--:|--:|"
)


class Pace(NamedTuple):
    """Turns go on for `seconds`, within these limits. `rest` lets the last one's threads idle."""

    fewest: int
    most: int
    seconds: float
    rest: float


FULL, QUICK, SMOKE = Pace(5, 31, 6, 0.2), Pace(2, 7, 2, 0.1), Pace(1, 1, 0, 0)


class Entrant(NamedTuple):
    """A contender that got the right answer."""

    worker: Worker
    tolerance: float
    seconds: float
    gap: float


class Row(NamedTuple):
    """`margin` is speed over floor, and `notes` name the rivals that were missing or broke."""

    margin: float
    text: str
    notes: tuple[str, ...] = ()


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def qualify(worker: Worker, name: str, who: str, draw: Draw, pace: Pace, allowed: float) -> Entrant:
    """Find the loosest tolerance that is accurate enough. A quick run starts at the last found."""
    worker.ask("load", name, who, draw)
    tolerant = who != GRADFIT and RACES[name].rivals[who].tolerant
    record = CACHE / f"{name}, {who}, {draw.seed}, {draw.tiny}.tolerance"
    loosest = float(record.read_text()) if pace is QUICK and record.exists() else 1
    for tolerance in [t for t in TOLERANCES if t <= loosest] if tolerant else [0]:
        seconds = worker.ask("trial", tolerance, within=allowed + 1)
        if (gap := worker.ask("gap")) <= ACCURACY:
            if tolerant:
                record.write_text(repr(tolerance))
            log(f"  {who}: {seconds:.3g} s" + f" at tolerance {tolerance:g}" * tolerant)
            return Entrant(worker, tolerance, seconds, gap)
    raise Failed(f"off by {gap:.0e}")


def take_turns(field: dict[str, Entrant], pace: Pace) -> dict[str, float]:
    """Each one's median seconds."""
    times: dict[str, list[float]] = {who: [] for who in field}
    end = time.perf_counter() + pace.seconds
    for turn in range(pace.most):
        if turn >= pace.fewest and time.perf_counter() > end:
            break
        for who, (worker, tolerance, seconds, _) in field.items():
            time.sleep(pace.rest)
            runs = min(math.ceil(TURN_SECONDS / seconds), MOST_RUNS)
            times[who].append(worker.ask("turn", tolerance, runs))
    return {who: statistics.median(seconds) for who, seconds in times.items()}


def run(name: str, draw: Draw, pace: Pace, workers: contextlib.ExitStack) -> Row:
    race = RACES[name]
    race.files(Draw(tiny=True))
    race.files(draw)

    def start() -> Worker:
        return workers.enter_context(contextlib.closing(Worker()))

    try:
        own = qualify(start(), name, GRADFIT, draw, pace, LONGEST_SECONDS)
    except (Failed, Skipped) as reason:
        raise Failed(f"gradfit: {reason}") from None
    field: dict[str, Entrant] = {}
    notes, allowed = [], LONGEST_SECONDS
    for place, who in enumerate(race.rivals):
        if pace is QUICK and place >= race.likely and field:
            break
        worker = start()
        try:
            field[who] = qualify(worker, name, who, draw, pace, allowed)
            allowed = min(allowed, PATIENCE * field[who].seconds)
        except (Failed, Skipped) as reason:
            worker.close()
            log(f"  {who}: {reason}")
            if not (field and str(reason).startswith("given up")):  # being slow is no news
                notes.append(f"{name}: {who} was left out ({reason}).")
    if not field:
        return Row(math.inf, _line(name, "no rival finished"), tuple(notes))
    fastest = min(entrant.seconds for entrant in field.values())
    field = {who: one for who, one in field.items() if one.seconds <= PATIENCE * fastest}
    times = take_turns(field | {GRADFIT: own}, pace)
    best = min(field, key=times.__getitem__)
    memory = [entrant.worker.ask("memory") for entrant in (own, field[best])]
    speed = times[best] / times[GRADFIT]
    margin, heavy = speed / (race.floor or GOAL), race.lean and memory[0] > memory[1]
    met = "no" if margin < 1 else "no: memory" if heavy else "yes"
    cells = [
        best,
        f"**{speed:.3g}×**",
        f"{race.floor:.2g}×" if race.floor else f"({GOAL}×)",
        met if race.floor else f"({met})",
        *(_milliseconds(times[who]) for who in (GRADFIT, best)),
        " / ".join(f"{size / 1e6:,.0f}" for size in memory) if max(memory) > SHOWN_BYTES else "",
        f"{own.gap:.0e}",
    ]
    return Row(margin, _line(name, *cells), tuple(notes))


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def _line(name: str, *cells: str) -> str:
    return "| " + " | ".join([name, RACES[name].title, *cells, *[""] * (8 - len(cells))]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RACES))
    parser.add_argument("--quick", action="store_true", help="floors only, with fewer turns")
    parser.add_argument("--smoke", action="store_true", help="tiny data, to test the harness")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="changes the data")
    options = parser.parse_args()
    if unknown := set(options.names) - set(RACES):
        parser.error(f"No race {', '.join(unknown)}. There are: {', '.join(RACES)}.")
    pace = QUICK if options.quick else SMOKE if options.smoke else FULL
    rows, start = [], time.perf_counter()
    chosen = [name for name, race in RACES.items() if race.floor or pace is not QUICK]
    for name in options.names or chosen:
        log(f"{name}, at {time.perf_counter() - start:.0f} s")
        try:
            with contextlib.ExitStack() as workers:
                row = run(name, Draw(options.seed, options.smoke), pace, workers)
        except Skipped as reason:
            row = Row(math.inf, _line(name, "skipped"), (f"{name}: {reason}.",))
        except Exception as error:  # one broken race must not lose the others
            log(f"  {error}")
            row = Row(-1, _line(name, "", "", "", "**failed**"), (f"{name}: {error}",))
        log(row.text)
        rows.append(row)
    rows.sort()
    if options.smoke:
        print("These are tiny data, not the sizes named, and the figures mean nothing.\n")
    print(HEADING, *(row.text for row in rows), "", sep="\n")
    print("MB is gradfit's memory, then the rival's. A speed in brackets is a goal, not a floor.\n")
    print("".join(f"- {note}\n" for row in rows for note in row.notes), end="")
    log(f"That took {time.perf_counter() - start:.0f} s.")
    sys.exit(rows[0].margin < 0)


if __name__ == "__main__":
    main()
