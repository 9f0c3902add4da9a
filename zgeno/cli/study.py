"""The commands that keep tables and results beside the genotypes."""

import json
import re
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any

from typer import Argument, Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.options import Overwrite, Runtime, Store, comma_list, with_option_groups

app = Commands()
data = Commands(no_args_is_help=True, rich_markup_mode=None, help="Keep results and any other data in a store, by key.")
app.add_typer(data, name="data")

Key = Annotated[str, Argument(metavar="KEY", help="Letters, digits and _.+-", show_default=False)]
SaveAs = Annotated[
    str | None, Option("--save-as", metavar="KEY", help="Also keep the result in the store, with these options.")
]
_NOT_PARAMETERS = ("store", "runtime", "output", "overwrite", "no_plots", "save_as")


def saver(command: str, arguments: dict[str, Any]) -> Callable[[Any], None]:
    """What saves a command's result under its `save_as`, if it has one. Pass `locals()`, before any other line."""
    store, key, storage = arguments["store"], arguments["save_as"], arguments["runtime"].storage
    if key is None:
        return lambda result: None
    from zgeno.store.locations import redact
    from zgeno.store.saved import check_free

    def shown(value: Any) -> Any:
        return redact(value) if isinstance(value, str) else [*map(shown, value)] if isinstance(value, list) else value

    check_free(store, key, overwrite := arguments["overwrite"], storage)
    parameters: dict[str, Any] = {}
    for name, value in arguments.items():
        if is_dataclass(value) and name not in _NOT_PARAMETERS:
            parameters |= {own: shown(held) for own, held in vars(value).items() if held != getattr(type(value), own)}
        elif name not in _NOT_PARAMETERS and value is not None:
            parameters[name] = shown(value)

    def save(result: Any) -> None:
        """The result's attributes have the defaults that were settled on the way, and lists as they were read."""
        settled = {name: own for name, own in result.attrs.items() if isinstance(own, list)}
        used = {"command": command, **result.attrs, **parameters, **settled}
        zgeno.put_data(store, key, result, parameters=used, overwrite=overwrite, storage_options=storage)

    return save


@app.command()
@with_option_groups
def annotate(
    runtime: Runtime,
    store: Store,
    table: Annotated[
        str | None, Argument(metavar="[TABLE]", help="Delimited text, a workbook, Parquet, .fam or .psam.")
    ] = None,
    on: Annotated[str | None, Option(metavar="samples|variants", help="By default, whichever match.")] = None,
    columns: Annotated[list[str] | None, Option(metavar="NAMES", help="Keep only these; NEW=OLD renames one.")] = None,
    types: Annotated[
        list[str] | None, Option(metavar="NAME=TYPE", help="number, boolean, category, text, date or date:%d/%m/%Y.")
    ] = None,
    missing: Annotated[
        list[str] | None, Option(metavar="CODES", help="Further codes for a missing value, such as -9.")
    ] = None,
    id_column: Annotated[str | None, Option(metavar="NAME", help="The heading of the IDs.")] = None,
    by_order: Annotated[bool, Option("--by-order", help="The table has no IDs, but a row for each sample.")] = False,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Of a workbook.  [default: the first that names a sample]")
    ] = None,
    remove: Annotated[list[str] | None, Option(metavar="NAMES", help="Remove these columns from the store.")] = None,
    list_: Annotated[bool, Option("--list", help="Print the store's columns, as without a TABLE.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", "--replace", help="Replace columns that exist.")] = False,
) -> None:
    """Keep a table of samples or variants in a store. Its columns can then be listed or removed."""

    if table is not None and remove:
        raise zgeno.InputError("Give a table or --remove, not both.")
    if table is not None:
        renamed = [name.rpartition("=") for name in comma_list(columns)]
        if len({old for _, _, old in renamed}) < len(renamed):
            raise zgeno.InputError("--columns names a column of the table more than once.")
        zgeno.annotate(
            store,
            table,
            on=on,
            columns={old: new for new, _, old in renamed},
            types=dict(map(_typed, (own for text in types or () for own in re.split(",(?=[^,]*=)", text)))),
            missing=comma_list(missing),
            id_column=id_column,
            by_order=by_order,
            sheet=sheet,
            overwrite=overwrite,
            storage_options=runtime.storage,
        )
    elif remove:
        zgeno.remove_columns(store, comma_list(remove), storage_options=runtime.storage)
    if list_ or (table is None and not remove):
        print(zgeno.list_columns(store, storage_options=runtime.storage).to_csv(sep="\t"), end="")


def _typed(text: str) -> tuple[str, str]:
    name, equals, kind = text.partition("=")
    if not equals:
        raise zgeno.InputError(f"Write each of --types as NAME=TYPE, not {text!r}.")
    return name.strip(), kind.strip()


@data.command("list")
@with_option_groups
def list_keys(runtime: Runtime, store: Store) -> None:
    """Print each key with its type, its contents and its parameters."""
    from zgeno.store.reading import open_store
    from zgeno.store.saved_listing import listing

    saved = listing(open_store(store, None, runtime.storage))
    print("key", "type", "contents", "created", "parameters", sep="\t")
    for key, about in saved.items():
        print(key, about["type"], about["contents"], about["created"], json.dumps(about["parameters"]), sep="\t")


@data.command()
@with_option_groups
def put(
    runtime: Runtime,
    store: Store,
    key: Key,
    file: Annotated[str, Argument(metavar="FILE", help=".json, .npy, or any table with a header.", show_default=False)],
    missing: Annotated[list[str] | None, Option(metavar="CODES", help="Further codes for a missing value.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Save a file's contents under a key."""
    from zgeno.reports.saved import read_value

    value = read_value(file, comma_list(missing), runtime.storage)
    zgeno.put_data(store, key, value, overwrite=overwrite, storage_options=runtime.storage)


@data.command()
@with_option_groups
def get(
    runtime: Runtime,
    store: Store,
    key: Key,
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="JSON, .npy or a table, by the value's type.")
    ] = "-",
    variable: Annotated[
        str | None, Option(metavar="NAME", help="Of a result.  [default: all along the first one's axis]")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write out what a key holds."""
    from zgeno.reports.saved import write_value

    write_value(
        zgeno.get_data(store, key, storage_options=runtime.storage), variable, output, overwrite, runtime.storage
    )


@data.command("remove")
@with_option_groups
def remove_keys(runtime: Runtime, store: Store, keys: Annotated[list[str], Argument(metavar="KEY...")]) -> None:
    """Remove what some keys hold."""

    zgeno.remove_data(store, keys, storage_options=runtime.storage)
