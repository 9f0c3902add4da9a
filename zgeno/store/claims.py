"""Claims, which give an unfinished store to one writer, and pass it on once that writer has died.

Each claim is a conditional write of the next number, so of several who try, one wins. A writer that was wrongly taken
for dead finds the next number taken, and stops.
"""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import xxhash

from zgeno.errors import StoreError, ZgenoError
from zgeno.store.locations import Location
from zgeno.store.metadata import SCRATCH, SUBGROUP
from zgeno.store.reading import CLAIM

log = logging.getLogger(__name__)

BEAT_SECONDS = 2.0
_SILENT_BEATS = 4  # after which a writer counts as dead
_PREFIX = f"{SUBGROUP}/claim."
_BEAT = f"{_PREFIX}beat"
_LIVE: dict[str, threading.Lock] = {}  # the generations that this process is writing, each locked during a beat
_CONFIRMED: dict[str, float] = {}  # when this process last saw that each held its claim
_WAIT_SECONDS = 0.05


class BusyError(StoreError):
    """A live writer has the claim."""


def fingerprint(document: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(document, default=str).encode())


def is_claim(key: str) -> bool:
    return key in (CLAIM, _BEAT) or (key.startswith(_PREFIX) and key.removesuffix(".json")[len(_PREFIX) :].isdigit())


@dataclass(frozen=True)
class Claim:
    root: Location
    number: int
    generation: str

    def holds(self) -> bool:
        return (
            _read(self.root, self.number).get("generation") == self.generation
            and not _file(self.root, self.number + 1).exists()
        )

    def require(self) -> None:
        began = time.time()
        if not self.holds():
            unseen = self.generation not in _LIVE and not _file(self.root, 0).exists()
            raise StoreError(f"Another writer took over {self.root.name}{', or a worker cannot see it' * unseen}.")
        _CONFIRMED[self.generation] = began

    def confirm(self) -> None:
        """As `require`, but free within a beat of the last check: a takeover waits for several."""
        if not 0 <= time.time() - _CONFIRMED.get(self.generation, 0) < BEAT_SECONDS:
            self.require()

    def between_beats(self) -> AbstractContextManager[object]:
        """For removing the claim, since a beat under way would leave its file behind."""
        return _LIVE.get(self.generation, nullcontext())

    def release(self, root: Location) -> None:
        """Remove every claim from a store that is finished, and may have been renamed."""
        with self.between_beats():
            (root / _BEAT).remove()
            for number in range(self.number, -1, -1):
                _file(root, number).remove()


@contextmanager
def claimed(root: Location, job: object, overwrite: bool) -> Iterator[Claim]:
    """Claim a folder, and show signs of life until the body ends. Another job's leavings need `overwrite`."""
    generation, stopped = uuid.uuid4().hex, threading.Event()
    own = {"generation": generation, "job": fingerprint(job), "machine": _machine(), "process": os.getpid()}
    data, number = json.dumps(own).encode(), 0
    _LIVE[generation] = threading.Lock()
    try:
        if not _file(root, 0).create(data):
            number = next(number for number in count(1) if not _file(root, number).exists())
            _check_abandoned(root, last := _read(root, number - 1), own["job"], overwrite)
            # A writer that released its claim just before it ended has left nothing to take over.
            if _read(root, number - 1) != last or not _file(root, number).create(data):
                raise BusyError(f"Another writer has just claimed {root.name}.")
        claim = Claim(root, number, generation)
        heart = threading.Thread(target=_beat, args=(claim, stopped), daemon=True)
        heart.start()
        try:
            yield claim
        finally:
            stopped.set()
            heart.join()
    finally:
        del _LIVE[generation]


@contextmanager
def in_turn(root: Location) -> Iterator[Claim]:
    """Claim a finished store once no other writer has it, and release it afterwards, with what was left in scratch."""
    with ExitStack() as stack:
        while True:
            with suppress(BusyError):
                claim = stack.enter_context(claimed(root, "update", True))
                break
            time.sleep(_WAIT_SECONDS)
        try:
            yield claim
        finally:
            with suppress(OSError, ZgenoError):  # the storage itself may be what failed
                if claim.holds():
                    (root / SCRATCH).remove()
                    claim.release(root)


def _file(root: Location, number: int) -> Location:
    return root / (f"{_PREFIX}{number}.json" if number else CLAIM)


def _read(root: Location, number: int) -> dict[str, Any]:
    """Empty if it is gone, or its writer was killed while making it."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return dict(json.loads(_file(root, number).read()))
    return {}


def _machine() -> str:
    """Where a process number has its meaning. Containers may share a host's name, but not its namespace."""
    namespace = os.stat("/proc/self/ns/pid").st_ino if os.path.exists("/proc/self/ns/pid") else 0
    return fingerprint([socket.gethostname(), namespace])


def _beat(claim: Claim, stopped: threading.Event) -> None:
    while not stopped.wait(BEAT_SECONDS):
        with suppress(OSError, ZgenoError), _LIVE[claim.generation]:
            if claim.holds():
                (claim.root / _BEAT).write(uuid.uuid4().hex.encode())


def _check_abandoned(root: Location, last: dict[str, Any], job: object, overwrite: bool) -> None:
    if _is_alive(root, last):
        raise BusyError(f"{root.name} is being written by another writer. Wait for it, or choose another name.")
    if last.get("job", job) != job and not overwrite:
        raise StoreError(
            f"{root.name} was left unfinished by a different command. Run that again to finish it, choose another "
            "name, or replace it with --overwrite (overwrite=True)."
        )


def _is_alive(root: Location, last: dict[str, Any]) -> bool:
    if last.get("machine") == _machine() and isinstance(process := last.get("process"), int) and process > 0:
        if process == os.getpid():
            return last.get("generation") in _LIVE
        if os.name == "posix" and not _is_running(process):
            return False
    log.info("Checking whether another writer is still at work on %s.", root.name)
    first = _last_beat(root), _read(root, 0)
    for _ in range(4 * _SILENT_BEATS):
        time.sleep(BEAT_SECONDS / 4)
        if (_last_beat(root), _read(root, 0)) != first or not _file(root, 0).exists():
            return True
    return False


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def _last_beat(root: Location) -> bytes:
    with suppress(FileNotFoundError):
        return (root / _BEAT).read()
    return b""
