"""The commands that describe and check a store, and the demonstration."""

import json
from typing import Annotated, Any

from typer import Argument, Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.options import Overwrite, Runtime, StorageOption, Store, storage_options, with_option_groups

app = Commands()


@app.command()
@with_option_groups
def demo(
    runtime: Runtime,
    folder: Annotated[str, Argument(metavar="[DIR]", help="Where to put the files.")] = "zgeno-demo",
    overwrite: Overwrite = False,
) -> None:
    """Simulate a cohort and run the whole job on it, offline."""
    print(zgeno.demo(folder, overwrite=overwrite))


@app.command()
@with_option_groups
def verify(runtime: Runtime, store: Store) -> None:
    """Check a whole store for damage. Each object that is missing or changed is named."""
    checked = zgeno.verify(store, storage_options=runtime.storage)
    print(f"All {checked['objects']:,} objects ({checked['bytes']:,} bytes) are as they were written.")


@app.command()
def info(
    store: Store,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    storage_option: StorageOption = None,
) -> None:
    """Describe a store."""
    summary = zgeno.info(store, storage_options=storage_options(storage_option))
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    for key, value in summary.items():
        if not isinstance(value, dict):
            print(f"{key.replace('_', ' '):<16}{_shown(value)}")
    _print_table("resolution", summary.get("resolutions", {}))
    _print_table("array", summary["arrays"], "dtype", "shape", "chunks", "codecs", "bytes")
    _print_table("saved", summary["saved"], "type", "contents", "bytes")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return (" x " if all(isinstance(own, int) for own in value) else ", ").join(map(str, value))
    return f"{value:,}" if type(value) in (int, float) else str(value)


def _print_table(title: str, items: dict[str, dict[str, Any]], *keys: str) -> None:
    """Some keys of each item, or all."""
    if not items:
        return
    first = next(iter(items.values()))
    columns = [[title, *items]]
    columns += [[key.replace("_", " "), *(_shown(own[key]) for own in items.values())] for key in keys or first]
    aligns = [str.ljust, *(str.rjust if type(first[key]) in (int, float) else str.ljust for key in keys or first)]
    widths = [max(map(len, column)) for column in columns]
    print()
    for row in zip(*columns, strict=True):
        print("  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)).rstrip())
