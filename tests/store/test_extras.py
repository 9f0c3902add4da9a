import socket
import sys
import tomllib
from pathlib import Path

import pytest

import zgeno
from zgeno.cli.main import run
from zgeno.store import extras


@pytest.mark.parametrize(("module", "extra"), extras._EXTRAS.items())
def test_a_missing_module_names_the_extra_that_installs_it(monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(
        zgeno.InputError, match=rf"This needs the {module} package: `pip install 'zgeno\[{extra}\]'`\.$"
    ):
        extras.optional_module(module, "This")
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert any(own.startswith(module.replace("_", "-")) for own in project["optional-dependencies"][extra])


def test_a_scheduler_without_distributed(monkeypatch, capfd, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert run(["verify", str(tmp_path), "--scheduler", f"tcp://127.0.0.1:{server.getsockname()[1]}"]) == 1
    assert "pip install 'zgeno[cluster]'" in capfd.readouterr().err
