"""Having the C library's allocator reuse freed arrays, which Dask's nanny forbids and a new process is slow to do.

The system must otherwise map and clear each page of the next array, and that takes a sixth of a statistic's time.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # as glibc numbers them
_GROWN = {_TRIM_THRESHOLD: 1 << 26, _MMAP_THRESHOLD: 1 << 25}  # what it comes to by itself, if neither was set
_FIRST_MMAP_THRESHOLD = 1 << 17


@contextmanager
def reusing_memory() -> Iterator[None]:
    """In a worker, let glibc reuse freed arrays until the body ends, and then hand them back."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or "MALLOC_MMAP_THRESHOLD_" in os.environ or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _GROWN.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        libc.mallopt(_MMAP_THRESHOLD, _FIRST_MMAP_THRESHOLD)
        libc.malloc_trim(0)


@cache
def keep_freed_memory(owns_process: bool = False) -> None:
    """Outside a worker. A command sets the allocator for good, while a call only does what any large array would."""
    if not owns_process:
        bytes(1 << 24)  # glibc then keeps twice the largest block that it has taken back, and this one is never touched
        return
    with suppress(AttributeError, OSError, TypeError):  # another C library
        for setting in (_TOP_PAD, 1 << 26), (_MMAP_THRESHOLD, _GROWN[_MMAP_THRESHOLD]):
            ctypes.CDLL(None).mallopt(*setting)
