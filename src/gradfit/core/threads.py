"""Threads over blocks of rows, within the limits the user has set."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")
U = TypeVar("U")

_lock, _this_thread = threading.Lock(), threading.local()
# BLAS's limit belongs to the process, and threadpoolctl lets only the thread that set it lift it.
# So one fit at a time sets it, and keeps here the limiter and BLAS's earlier thread count.
_held: list[tuple[Any, int]] = []


@functools.cache
def _blas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def allowed_threads() -> int:
    """One for each core that this process may use, unless `OMP_NUM_THREADS` asks for fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(asked))) if asked.isdecimal() else cores or 1


def _release_blas() -> None:
    with _lock:
        if _held:
            _held.pop()[0].__exit__(None, None, None)


def _after_fork() -> None:
    """A child process has none of the threads that were fitting."""
    vars(_this_thread).clear()
    _lock.release()
    _release_blas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )


@contextlib.contextmanager
def own_threads() -> Iterator["ThreadPoolExecutor | None"]:
    """Limit BLAS to one thread. Yields a pool of as many threads as BLAS had, or None if one."""
    from concurrent.futures import ThreadPoolExecutor

    with contextlib.ExitStack() as stack:
        with _lock:
            if not _held:
                threads = min([allowed_threads(), *(own["num_threads"] for own in _blas().info())])
                _held.append((_blas().limit(limits=1).__enter__(), threads))
                stack.callback(_release_blas)
            threads = _held[0][1]
        if "pool" not in (mine := vars(_this_thread)):
            mine["pool"] = stack.enter_context(ThreadPoolExecutor(threads)) if threads > 1 else None
            stack.callback(mine.clear)
        yield mine["pool"]


def map_in_order(work: Callable[[T], U], items: Sequence[T], brief: bool = False) -> Iterator[U]:
    """Like `map`, on threads when there is more than one item. `work` must not call it again.

    `brief` work is not worth starting a pool for, so it uses one only if the caller has one.
    """
    if len(items) < 2 or (brief and "pool" not in vars(_this_thread)):
        yield from map(work, items)
        return
    with own_threads() as pool:
        yield from (pool.map if pool else map)(work, items)
