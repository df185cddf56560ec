"""Each contender runs in a fresh process, where it can be given up, and its memory seen."""

import contextlib
import ctypes
import multiprocessing
import os
import re
import signal
import statistics
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib

from benchmarks.races import RACES
from benchmarks.workloads import Draw, Skipped

GRADFIT = "gradfit"
# Workers are forked from a process that has made the slow imports, and done nothing else.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["benchmarks.worker", "sklearn.linear_model", "statsmodels.api", "glum"]
)


class Failed(Exception):
    """A contender raised an error, died, ran out of time or gave a wrong answer."""


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def added_memory(work: Callable[[], Any]) -> tuple[int, Any]:
    """The rise in peak resident bytes, which counts compiled code's too. 0 except on Linux."""
    if sys.platform != "linux":
        return 0, work()

    def peak() -> int:
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to what is in use now
    before, value = peak(), work()
    return peak() - before, value


class _Runner:
    """The worker's side. Its methods are what `Worker.ask` can call."""

    def load(self, name: str, who: str, draw: Draw) -> None:
        self.race = race = RACES[name]
        self.contender = contender = race.gradfit if who == GRADFIT else race.rivals[who]
        tiny = joblib.load(race.files(Draw(tiny=True))[0])
        contender.fit(contender.form(tiny), 0.01)  # imports and compilation are not timed
        self.data, self.answer = map(joblib.load, race.files(draw))
        self.input = contender.form(self.data)
        self.first_memory = None

    def trial(self, tolerance: float) -> float:
        memory, (seconds, self.value) = added_memory(lambda: self._fit(tolerance))
        if self.first_memory is None:  # later runs may reuse what an allocator has kept
            self.first_memory = memory
        return min(seconds, self.turn(tolerance, 5)) if seconds < 0.03 else seconds

    def gap(self) -> float:
        value = self.value() if callable(self.value) else self.value
        self.value = None
        return float(self.race.gap(self.data, value, self.answer))

    def turn(self, tolerance: float, runs: int) -> float:
        return statistics.median(self._fit(tolerance)[0] for _ in range(runs))

    def memory(self) -> int:
        return self.contender.memory(self.input) if self.contender.memory else self.first_memory

    def _fit(self, tolerance: float) -> tuple[float, Any]:
        return timed(lambda: self.contender.fit(self.input, tolerance))


def _serve(pipe) -> None:
    os.setpgid(0, 0)  # so that a process that it starts ends with it
    os.dup2(2, 1)  # only the table goes to standard output
    warnings.simplefilter("ignore")
    runner = _Runner()
    pipe.send(None)
    while True:
        method, *arguments = pipe.recv()
        try:
            pipe.send(getattr(runner, method)(*arguments))
        except Skipped as reason:
            pipe.send(reason)
        except ModuleNotFoundError as error:
            pipe.send(Skipped(f"{error.name} is not installed"))
        except Exception as error:
            pipe.send(Failed(" ".join("".join(traceback.format_exception_only(error)).split())))


class Worker:
    """The harness's side."""

    def __init__(self) -> None:
        self.pipe, far_end = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=_serve, args=(far_end,))
        self.process.start()
        far_end.close()
        self.pipe.recv()

    def ask(self, method: str, *arguments: Any, within: float = 120) -> Any:
        self.pipe.send((method, *arguments))
        if not self.pipe.poll(within):
            raise Failed(f"given up after {within:.3g} s")
        try:
            reply = self.pipe.recv()
        except EOFError:
            raise Failed("its process died") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        if not self.pipe.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.join()
            self.pipe.close()
