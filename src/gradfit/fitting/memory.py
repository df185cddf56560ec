"""Keeping one pass's temporary arrays for the next, since fresh pages of memory are slow."""

import ctypes
import functools
import sys

# Just under the largest block to which glibc adapts.
LARGE_BLOCK = 31 << 20


@functools.cache
def reuse_freed_memory() -> None:
    """glibc hands memory back to the system once twice the largest freed block is free.

    Freeing a large block that was never touched raises that limit, as any large array would.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(LARGE_BLOCK)))
