"""Keeping freed memory for the next pass's temporary arrays, since page faults are slow."""

import ctypes
import functools
import sys

# Just under the upper limit of glibc's dynamic mmap threshold.
LARGE_BLOCK = 31 << 20


@functools.cache
def reuse_freed_memory() -> None:
    """Raise glibc's trim threshold, which is twice the largest block freed so far.

    Free memory above it goes back to the system. Freeing one large untouched block raises it.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(LARGE_BLOCK)))
