"""Which fits take over the threads."""

import contextlib

from gradfit.core.blocks import partition_rows
from gradfit.core.threads import own_threads
from gradfit.terms import Dataset


def threads_for(dataset: Dataset) -> contextlib.AbstractContextManager[object]:
    """Idle BLAS threads spin, so a fit that shares out its rows holds them between passes too."""
    source = dataset.source
    large = source.count > partition_rows(source.cells)
    return own_threads() if large else contextlib.nullcontext()
