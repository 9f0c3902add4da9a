"""Cached machine code is reused, but never outlives an upgrade."""

import os
import runpy
import sys
from types import ModuleType

from zgeno import kernels

SOURCE = """
from constants import STEP
from zgeno.kernels import kernel

@kernel
def stepped(value):
    return value + STEP
"""


def test_an_upgrade_recompiles_a_kernel_whose_own_file_is_unchanged(tmp_path, monkeypatch):
    (tmp_path / "stepping.py").write_text(SOURCE)
    (installed := tmp_path / "kernels.py").touch()
    monkeypatch.setattr(kernels, "__file__", str(installed))
    for name in "constants", "stepping":
        monkeypatch.setitem(sys.modules, name, ModuleType(name))

    def stepped(step, installed_at):
        sys.modules["constants"].STEP = step
        os.utime(installed, (installed_at, installed_at))
        return runpy.run_path(str(tmp_path / "stepping.py"), run_name="stepping")["stepped"](10)

    assert stepped(1, 1000) == 11
    assert stepped(2, 1000) == 11
    assert stepped(2, 2000) == 12
