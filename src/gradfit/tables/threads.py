"""Work on the next few blocks of a file while the last is being used."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

THREADS = min(os.cpu_count() or 1, 4)


def map_ahead(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Like `map`, on threads. Only a few items are taken ahead, so memory stays flat."""
    with ThreadPoolExecutor(THREADS) as threads:
        waiting: deque[Future[U]] = deque()
        for item in items:
            waiting.append(threads.submit(work, item))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
