"""The entry point: the list of commands, and one line on standard error for any failure that a user can mend."""

import atexit
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

import zgeno
from zgeno.cli import (
    association,
    contacts,
    frequencies,
    linkage,
    quality,
    relatedness,
    sequences,
    stores,
    structure,
    study,
    transfers,
)
from zgeno.store.allocator import keep_freed_memory

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for module in (
    stores,
    transfers,
    study,
    frequencies,
    quality,
    linkage,
    relatedness,
    structure,
    association,
    contacts,
    sequences,
):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"zgeno {zgeno.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Genomic data as compact Zarr: import it, then find frequencies, kinship, components and associations."""


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, since a progress bar replaces it


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status."""
    log, notes = logging.getLogger("zgeno"), _Notes()
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    try:
        app(arguments, prog_name="zgeno")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    except (zgeno.ZgenoError, OSError, MemoryError) as error:
        from zgeno.store.locations import redact

        print(f"error: {redact(str(error)) or type(error).__name__}", file=sys.stderr)
        return 1
    finally:
        log.removeHandler(notes)
    return 0


def _leave(statuses: list[int]) -> None:
    """The last exit handler of a command that returned. It spares taking apart every module."""
    for status in statuses:
        with suppress(OSError, ValueError, AttributeError):  # a closed stream is left to the usual way out
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


def main() -> None:
    statuses: list[int] = []
    atexit.register(_leave, statuses)
    keep_freed_memory(owns_process=True)
    # Loading Numba and xarray makes a million objects that live to the end. Sweeping them again and again would add
    # a fifth to a short command.
    gc.set_threshold(200_000)
    # Idle OpenBLAS threads otherwise spin for a while, on the cores that Dask's threads want.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    # The bgen package gives the root logger a handler, which would repeat every note.
    logging.getLogger("zgeno").propagate = False
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwinds, so that staged files go
    statuses.append(run())
    sys.exit(statuses[0])
