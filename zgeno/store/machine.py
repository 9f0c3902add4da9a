"""The memory of this machine, and the BLAS threads of this process."""

from __future__ import annotations

import os
import sys
from functools import lru_cache
from typing import Any


def machine_memory() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")


def limit_blas(threads: int) -> Any:
    """Limit this process's BLAS threads, from now to the end of the context that is returned."""
    return _libraries(len(sys.modules)).limit(limits=threads, user_api="blas")


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them is slow, and only an import can bring another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
