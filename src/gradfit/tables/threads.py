"""Work on the next few blocks of a table while the last is being used."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

from gradfit.core.threads import allowed_threads

T = TypeVar("T")
U = TypeVar("U")

MOST_AHEAD = 4


def map_ahead(
    work: Callable[[T], U], items: Iterable[T], pool: Executor | None = None
) -> Iterator[U]:
    """Like `map`, on a `pool` or on new threads. Few items are taken ahead, so memory is flat."""
    ahead = min(allowed_threads(), MOST_AHEAD)
    with contextlib.nullcontext(pool) if pool else ThreadPoolExecutor(ahead) as threads:
        waiting: deque[Future[U]] = deque()
        for item in items:
            waiting.append(threads.submit(work, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
