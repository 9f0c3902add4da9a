"""The libraries that only some jobs need."""

from importlib import import_module
from typing import Any

from zgeno.errors import InputError

_EXTRAS = {
    "bgen": "bgen",
    "distributed": "cluster",
    "h5py": "hic",
    "hictkpy": "hic",
    "pgenlib": "pgen",
    "python_calamine": "xlsx",
}


def optional_module(module: str, purpose: str) -> Any:
    """Import a module, or name the extra that installs it. `purpose` opens that sentence."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs the {module} package: `pip install 'zgeno[{_EXTRAS[module]}]'`.") from None
