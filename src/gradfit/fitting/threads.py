"""Which fits run on gradfit's own thread pool."""

import contextlib

from gradfit.core.blocks import partition_rows
from gradfit.core.threads import own_threads
from gradfit.terms import Dataset


def threads_for(dataset: Dataset) -> contextlib.AbstractContextManager[object]:
    """Idle BLAS threads busy-wait, so a multithreaded fit limits BLAS between passes too."""
    source = dataset.source
    large = source.count > partition_rows(source.cells)
    return own_threads() if large else contextlib.nullcontext()
