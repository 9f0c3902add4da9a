"""The options that choose variants, samples and calls, which are the same in every command that reads a store."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import zgeno
from zgeno.cli.options import Autosomes, Runtime, comma_list

if TYPE_CHECKING:
    import xarray as xr


def _share(text: str) -> Any:
    return Option(metavar="SHARE", help=text, show_default=False)


def _count(text: str, *names: str) -> Any:
    return Option(*names, metavar="N", help=text, show_default=False)


@dataclass
class Selection:
    TITLE = "Filters of variants, samples and calls"
    regions: Annotated[
        list[str] | None,
        Option("-r", "--regions", metavar="REGIONS", help="Such as 20:1000-2000,21 (1-based, inclusive)."),
    ] = None
    regions_file: Annotated[
        str | None, Option("-R", "--regions-file", metavar="FILE", help="A .bed file, or 1-based CHROM, POS [, END].")
    ] = None
    samples: Annotated[
        list[str] | None, Option("-s", "--samples", metavar="NAMES", help="Comma-separated; a leading ^ excludes them.")
    ] = None
    samples_file: Annotated[
        str | None,
        Option(
            "-S", "--samples-file", metavar="FILE", help="A name, or FID and IID, on each line; ^FILE excludes them."
        ),
    ] = None
    ids: Annotated[
        list[str] | None, Option("--ids", metavar="IDS", help="Variant IDs, comma-separated; ^ excludes them.")
    ] = None
    ids_file: Annotated[str | None, Option(metavar="FILE", help="A variant ID on each line; ^FILE excludes them.")] = (
        None
    )
    variants_file: Annotated[
        str | None, Option(metavar="FILE", help="A list of variants, as from prune or qc; ^FILE excludes them.")
    ] = None
    filters: Annotated[
        list[str] | None,
        Option("-f", "--apply-filters", metavar="NAMES", help="Keep these FILTER values, such as PASS,. ; ^ excludes."),
    ] = None
    types: Annotated[
        list[str] | None,
        Option("-v", "--types", metavar="TYPES", help="snps, mnps, indels, bnd, overlap, other or ref; ^ excludes."),
    ] = None
    min_alleles: Annotated[int | None, _count("Of a site, REF included.", "-m", "--min-alleles")] = None
    max_alleles: Annotated[int | None, _count("-m2 -M2 keeps biallelic sites.", "-M", "--max-alleles")] = None
    where: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="On a site or sample column, such as 'R2>0.8'; may be repeated."),
    ] = None
    min_dp: Annotated[float | None, _count("Make calls of lower FORMAT/DP missing.")] = None
    min_gq: Annotated[float | None, _count("Make calls of lower FORMAT/GQ missing.")] = None
    min_sample_call_rate: Annotated[float, _share("Leave out samples called at fewer variants.")] = 0.0
    max_maf: Annotated[float | None, _share("Leave out variants of higher minor allele frequency.")] = None
    min_mac: Annotated[int, _count("Least minor allele count.")] = 0
    max_mac: Annotated[int | None, _count("Greatest minor allele count.")] = None
    min_af: Annotated[float, _share("Least frequency of all ALTs together.")] = 0.0
    max_af: Annotated[float | None, _share("Greatest frequency of all ALTs together.")] = None
    min_ac: Annotated[int, _count("Least count of all ALTs together.")] = 0
    max_ac: Annotated[int | None, _count("Greatest count of all ALTs together.")] = None
    min_hwe: Annotated[float, Option(metavar="P", help="Least Hardy-Weinberg p-value.", show_default=False)] = 0.0
    autosomes: Autosomes = None

    def places(self, runtime: Runtime) -> dict[str, Any]:
        """The regions, IDs and list of variants, as `select` takes them."""
        from zgeno.store.texts import read_names
        from zgeno.variants.regions import read_regions

        if self.regions and self.regions_file:
            raise zgeno.InputError("Give -r or -R, not both.")
        for names, listed, filed in (
            (self.regions, "-r", "-R"),
            (self.samples, "-s", "-S"),
            (self.ids, "--ids", "--ids-file"),
        ):
            if any(own.lower().endswith((".bed", ".bed.gz", ".txt", ".tsv")) for own in names or ()):
                raise zgeno.InputError(f"{listed} takes the names themselves. Give a file of them with {filed}.")
        regions = read_regions(self.regions_file, runtime.storage) if self.regions_file else self.regions or None
        names, excludes = _names(self.ids, self.ids_file, "--ids or --ids-file", runtime, read_names)
        ids = None if names is None else ["^"] * excludes + names
        return {"regions": regions, "ids": ids, "variants": self.variants_file}

    def open(self, store: str, runtime: Runtime, **more: Any) -> "xr.Dataset":
        return self.open_genome(store, runtime, **self.places(runtime), **more)

    def open_genome(self, store: str, runtime: Runtime, **more: Any) -> "xr.Dataset":
        """Under every option but those of `places`."""
        from zgeno.variants.sample_tables import listed_samples
        from zgeno.variants.selection import other_samples

        ds = zgeno.open_dataset(store, storage_options=runtime.storage)
        names, excludes = _names(self.samples, self.samples_file, "-s or -S", runtime, partial(listed_samples, ds))
        options = {
            key: value
            for key, value in vars(self).items()
            if not key.endswith("_file") and key not in ("regions", "ids")
        }
        options |= {key: comma_list(options[key]) or None for key in ("filters", "types")}
        options["samples"] = other_samples(ds, names) if names is not None and excludes else names
        chosen = zgeno.select(ds, storage_options=runtime.storage, **options | more)
        if ds.sizes["samples"] and not chosen.sizes["samples"]:
            raise zgeno.InputError("The options leave no samples.")
        return chosen


def _names(
    listed: list[str] | None, file: str | None, both: str, runtime: Runtime, read: Callable[[Any], list[str]]
) -> tuple[list[str] | None, bool]:
    """The names in an option or in its file, and whether they are to be left out."""
    from zgeno.store.locations import Location

    if listed and file is not None:
        raise zgeno.InputError(f"Give {both}, not both.")
    if (given := ",".join(listed) if listed else file) is None:
        return None, False
    text = given.removeprefix("^")
    return comma_list([text]) if file is None else read(Location.of(text, runtime.storage)), given != text
