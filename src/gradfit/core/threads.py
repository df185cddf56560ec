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

# BLAS's thread count belongs to the process, so fits that overlap share one hold on it.
_lock = threading.Lock()
_holders = 0
_pool: "ThreadPoolExecutor | None" = None
_limiter: Any = None


@functools.cache
def _blas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def _allowed_threads() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    limits += [library["num_threads"] for library in _blas().info()]
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        limits.append(int(asked))
    return max(1, min(limits))


@contextlib.contextmanager
def own_threads() -> Iterator["ThreadPoolExecutor | None"]:
    """Hold BLAS to one thread, and give a pool with the threads it had, if that is several."""
    from concurrent.futures import ThreadPoolExecutor

    global _holders, _pool, _limiter
    with _lock:
        if not _holders:
            threads = _allowed_threads()
            _pool = ThreadPoolExecutor(threads) if threads > 1 else None
            _limiter = _blas().limit(limits=1)
        _holders += 1
    try:
        yield _pool
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                if _pool:
                    _pool.shutdown()
                _limiter.restore_original_limits()


def map_in_order(work: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
    """Like `map`, on threads when there is more than one item. `work` must not call it again."""
    if len(items) < 2:
        yield from map(work, items)
        return
    with own_threads() as pool:
        yield from (pool.map if pool else map)(work, items)
