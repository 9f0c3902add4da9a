"""What a job is, and the input that it is given."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from inputs import Inputs
from surveyed.shapes import seeded

from zgeno.store.locations import Location

NEW = {"overwrite": True}


@dataclass(frozen=True)
class Job:
    """Functions take the input, and in the words of a command `{i}` stands for it."""

    call: Callable | None
    command: str = ""  # zgeno's, with `;` between several
    peer: str | Callable | None = None  # a shell's line; or a function, named after its library
    agree: Callable | None = None  # takes the input and the call's result, then the result of a peer's function
    suits: Callable = lambda shape: True
    peer_suits: Callable = lambda shape: True


class Input:
    """One shape at one size. Its files are kept. Its stores are made on first use, in `place`, by this code."""

    suffix = ""

    def __init__(self, shape, folder, place):
        self.shape, self.kept, self.place = shape, Inputs(folder), place
        self.rng = seeded(folder.name)
        self.file = self.source = self.kept._made(f"input{self.suffix}.gz", self._write)
        self.prepare()

    def _write(self, path):
        with open(path, "wb") as file, subprocess.Popen(["bgzip", "-l2"], stdin=subprocess.PIPE, stdout=file) as bgzip:
            self.shape.write(bgzip.stdin, seeded(path.parent.name))

    def prepare(self):
        """Make the files that peers read."""

    def shell(self, *lines):
        """Run the lines in the folder of kept files, unless an earlier run did."""

        def make(path):
            subprocess.run(["bash", "-ec", "\n".join(lines)], cwd=path.parent, check=True, capture_output=True)
            path.touch()

        self.kept._made("prepared", make)

    def __format__(self, name):
        """`{i:name}` is a kept file."""
        return str(self.kept.folder / name)

    @property
    def out(self):
        return f"{self.place}/out"

    def clear(self):
        """Remove the last output store, which object storage cannot replace."""
        if (place := Location.of(f"{self.out}.zarr")).fs.exists(place.path):
            place.fs.rm(place.path, recursive=True)

    @cached_property
    def store(self):
        self.importer(self.source, store := f"{self.place}/store.zarr", **NEW)
        return store
