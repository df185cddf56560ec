"""What a race is, and the cache of its data and its answer."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from benchmarks import reference, workloads
from benchmarks.workloads import Data, Draw

# A change to the data or to the answers starts a new cache.
_SOURCE = b"".join(Path(module.__file__).read_bytes() for module in (workloads, reference))
CACHE = Path(__file__).parents[1] / "build" / "benchmarks" / hashlib.sha1(_SOURCE).hexdigest()[:8]


class Contender(NamedTuple):
    """One way of asking one library.

    Attributes:
        fit: Takes the input and a tolerance, and is timed. It returns its answer, or a function
            that gives it, where getting at the answer is no part of the work.
        form: Makes the library's natural input from the `Data`, and is not timed.
        tolerant: Whether `fit` uses the tolerance.
        memory: Measures the bytes that the work takes, where it is done by another process.
    """

    fit: Callable[[Any, float], Any]
    form: Callable[[Data], Any] = lambda data: data
    tolerant: bool = True
    memory: Callable[[Any], int] | None = None


class Race(NamedTuple):
    """gradfit against some rivals on one piece of work.

    Attributes:
        floor: The least speed allowed, as the fastest rival's time over gradfit's.
        data: A function of `workloads`, and its arguments after the `Draw`.
        answer: A function of `reference`, and its arguments after the `Data`.
        rivals: Likely winners come first, since they set the time allowed to the rest.
        likely: How many of the rivals the quick form runs.
        gap: How far a contender's answer is from the right one.
        lean: Whether gradfit must also take less memory than the fastest rival.
    """

    title: str
    floor: float | None
    data: tuple
    answer: tuple
    gradfit: Contender
    rivals: dict[str, Contender]
    likely: int = 1
    gap: Callable[[Data, Any, Any], float] = reference.theta_gap
    lean: bool = False

    def files(self, draw: Draw) -> tuple[Path, Path]:
        """Where the data and the answer are kept. They are made if they are not there."""
        (generate, *sizes), (solve, *options) = self.data, self.answer
        key = (generate.__name__, draw.seed, draw.tiny, sizes)
        data = _cached(key, lambda: generate(draw, *sizes))
        key += (solve.__name__, options)
        return data, _cached(key, lambda: solve(joblib.load(data), *options))


def _cached(key: tuple, make: Callable[[], Any]) -> Path:
    file = CACHE / f"{key[0]}-{joblib.hash(repr(key))[:12]}.joblib"
    if not file.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        joblib.dump(make(), file.with_suffix(".part"))
        file.with_suffix(".part").replace(file)
    return file
