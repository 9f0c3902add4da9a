"""Options that are the same in every command."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, get_args

from typer import Argument, Option

import zgeno

Store = Annotated[str, Argument(metavar="STORE", help="Path or URL of a store.", show_default=False)]
Prefix = Annotated[str, Option("-o", "--output", metavar="PREFIX", help="The start of each output's name.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")]
NoPlots = Annotated[bool, Option("--no-plots", help="Write only the tables.")]
MinMaf = Annotated[float, Option(metavar="SHARE", help="Leave out variants of lower minor allele frequency.")]
MinCallRate = Annotated[float, Option(metavar="SHARE", help="Leave out variants called in fewer samples.")]
NewStore = Annotated[str, Option("-o", "--output", metavar="STORE", help="Path or URL of the new store.")]
TableFile = Annotated[
    str, Option("-o", "--output", metavar="FILE", help=".tsv, .tsv.gz or .parquet; - is standard output.")
]
Autosomes = Annotated[
    int | None,
    Option(metavar="N", help="The four numbers after N are X, Y, XY and MT.  [default: 22 for PLINK input]"),
]
StorageOption = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="An option for the fsspec file system; may be repeated.")
]
_LISTED = re.compile(r'\s*"[^"]+"\s*(?=,|$)|[^,]+')


def storage_options(pairs: list[str] | None) -> dict[str, Any]:
    """JSON objects, lists, true, false and null are read as such. Numbers stay text: they may be keys."""

    options: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        if not equals or not key:
            raise zgeno.InputError("Write each --storage-option as KEY=VALUE.")
        options[key] = text
        with suppress(ValueError):
            value = json.loads(text.lower() if text in ("True", "False") else text)
            options[key] = text if type(value) in (int, float) else value
    return options


def comma_list(values: list[str] | None) -> list[str]:
    """Double quotes keep a name that holds a comma whole."""
    names = (name.strip() for value in values or () for name in _LISTED.findall(value))
    return [name[1:-1] if len(name) > 2 and name[0] == name[-1] == '"' else name for name in names if name]


@dataclass
class Runtime:
    TITLE = "Where it runs"
    threads: Annotated[int | None, Option(min=1, metavar="N", help="Threads to use.  [default: all cores]")] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None
    storage_option: StorageOption = None

    @property
    def storage(self) -> dict[str, Any]:
        return storage_options(self.storage_option)

    @contextmanager
    def applied(self) -> Iterator[None]:
        if self.threads and "numpy" not in sys.modules:  # BLAS reads these as it loads
            os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(self.threads)))
        import dask

        from zgeno.store.extras import optional_module
        from zgeno.store.parallel import scheduler_fixed

        with ExitStack() as stack:
            if self.threads:
                stack.enter_context(dask.config.set(num_workers=self.threads))
            if self.scheduler:
                distributed = optional_module("distributed", "--scheduler")
                try:
                    stack.enter_context(distributed.Client(self.scheduler))
                except ValueError:
                    raise zgeno.InputError("Give --scheduler as tcp://HOST:PORT or tls://HOST:PORT.") from None
            stack.enter_context(scheduler_fixed())
            yield


@dataclass
class Contents:
    """How a new store is coded, and whether it may replace another."""

    codecs: Annotated[
        str | None,
        Option(
            "--codecs",
            metavar="PROFILE",
            help="compact, archive (smallest) or portable (standard codecs).  [default: compact]",
        ),
    ] = None
    compressor: Annotated[
        str | None,
        Option(metavar="NAME[:LEVEL]", help="Of a portable store: blosc, zstd, gzip, zlib, bz2, lzma or lz4."),
    ] = None
    overwrite: Overwrite = False


@dataclass
class FieldChoice:
    fields: Annotated[
        str | None,
        Option(
            "--fields",
            metavar="NAMES",
            help="INFO and FORMAT fields to keep, such as DP,INFO/AF; after ^, to leave out.",
        ),
    ] = None


@dataclass
class Contigs:
    autosomes: Autosomes = None
    all_contigs: Annotated[
        bool, Option("--all-contigs", help="Count sex chromosomes and mitochondria with the autosomes.")
    ] = False


def given(*groups: Any) -> list[str]:
    """The long names of the groups' options that are not at their defaults."""
    changed = [own for group in groups for own in fields(group) if getattr(group, own.name) != own.default]
    return [_long_name(own.name, get_args(own.type)[1]) for own in changed]


def _long_name(name: str, option: Any) -> str:
    declared = (own for own in (option.default, *option.param_decls) if str(own).startswith("--"))
    return next(declared, f"--{name.replace('_', '-')}")


def refuse(kind: str, *groups: Any, **flags: bool) -> None:
    """A command that serves every kind of store must not ignore the options of another kind."""
    if names := given(*groups) + [f"--{name.replace('_', '-')}" for name, is_set in flags.items() if is_set]:
        raise zgeno.InputError(f"{names[0]} does not apply to {kind}.")


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and run the command under its `Runtime`."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        parameter.name: parameter.annotation for parameter in own if is_dataclass(parameter.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    plain = {parameter.name: parameter for parameter in own if parameter.name not in groups}
    grouped = {name: parameter for parameters in members.values() for name, parameter in parameters.items()}
    flat = (plain | grouped).values()  # groups may share an option

    @wraps(command)
    def run(**values: Any) -> None:
        built = {name: group(**{field: values[field] for field in members[name]}) for name, group in groups.items()}
        with built["runtime"].applied():
            command(**{name: values[name] for name in plain}, **built)

    signature = inspect.Signature([parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat])
    sections = {
        field: group.TITLE for name, group in groups.items() if "TITLE" in vars(group) for field in members[name]
    }
    if "max_maf" in sections:  # these two stand apart only because each command has its own defaults
        sections |= dict.fromkeys(("min_maf", "min_call_rate"), sections["max_maf"])
    run.__dict__.update(__signature__=signature, sections=sections)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
