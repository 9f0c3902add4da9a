"""The C library's allocator in a worker, which Dask's nanny tells to hand back every freed array at once.

The system must then map and clear each page of the next array, and that takes a sixth of a statistic's time.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as glibc numbers them
_GROWN = {_TRIM_THRESHOLD: 1 << 26, _MMAP_THRESHOLD: 1 << 25}  # what it comes to by itself, if neither was set
_FIRST_MMAP_THRESHOLD = 1 << 17


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Let glibc reuse freed arrays until the body ends, and then hand them back."""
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


def keep_freed_memory() -> None:
    """Have any other process hold on to 32 MB that is freed, as it would by itself after its first large array.

    glibc sets its thresholds by the largest block that it has taken back. This one is never touched, so costs nothing.
    """
    bytes(1 << 24)
