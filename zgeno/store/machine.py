"""The memory of this machine, and the BLAS threads of this process."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from typing import Any

import numpy as np


def machine_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")


def keep_freed_memory() -> None:
    """Have the C library hold on to 32 MB that is freed, where it would otherwise fault each buffer's pages in again.

    glibc sets its thresholds by the largest block that it has taken back. This one is never touched, so costs nothing.
    """
    np.empty(1 << 24, np.uint8)


def limit_blas(threads: int) -> Any:
    """Limit this process's BLAS threads, from now to the end of the context that is returned."""
    return _libraries(len(sys.modules)).limit(limits=threads, user_api="blas")


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them is slow, and only an import can bring another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
