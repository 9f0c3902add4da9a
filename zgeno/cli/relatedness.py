"""The command for kinship."""

from typing import Annotated

from typer import Option

import zgeno
from zgeno.cli.commands import Commands
from zgeno.cli.dosages import Use
from zgeno.cli.options import Contigs, MinCallRate, MinMaf, Overwrite, Runtime, Store, with_option_groups
from zgeno.cli.selection import Selection
from zgeno.cli.study import SaveAs, saver

app = Commands()

Key = Annotated[str | None, Option("--key", metavar="KEY", help="What --save-as called the components there.")]
Prune = Annotated[bool, Option("--prune", help="Prune the variants that pass the filters: r2 of 0.2 in 500 kb.")]


@app.command()
@with_option_groups
def kinship(
    contigs: Contigs,
    selection: Selection,
    runtime: Runtime,
    store: Store,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="The matrix: .npy, .zarr, or a labelled table such as .tsv."),
    ] = None,
    method: Annotated[
        str | None,
        Option(
            "--method",
            metavar="NAME",
            help="gcta, patterson, centered, standardized, king, ibs, ibd, beta or pcrelate.  "
            "[default: gcta; king with --pairs or --unrelated]",
        ),
    ] = None,
    pairs: Annotated[str | None, Option(metavar="FILE", help="A table of the pairs above the threshold.")] = None,
    unrelated: Annotated[
        str | None, Option(metavar="FILE", help="A large set of samples with no such pair, as -S takes them.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="VALUE", help="On the method's scale.  [default: third degree, 0.0442 for king]")
    ] = None,
    pca: Annotated[
        str | None,
        Option(
            metavar="PREFIX", help="For pcrelate: of the files from `pcair`, or a table of scores; with --key, a store."
        ),
    ] = None,
    key: Key = None,
    components: Annotated[
        int | None, Option("-k", "--components", metavar="N", help="How many of those to use.  [default: all]")
    ] = None,
    min_maf: MinMaf = 0.0,
    min_call_rate: MinCallRate = 0.0,
    prune: Prune = False,
    use: Use = None,
    save_as: SaveAs = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the kinship matrix, related pairs or unrelated samples."""
    save = saver("kinship", locals())
    from zgeno.reports.kinship import KinshipReport
    from zgeno.store.targets import Target

    lists = bool(pairs or unrelated)
    if not (output or lists or save_as):
        raise zgeno.InputError("Name an output: -o for the matrix, --pairs or --unrelated.")
    if threshold is not None and not lists:
        raise zgeno.InputError("--threshold needs --pairs or --unrelated.")
    if key and not pca:
        raise zgeno.InputError("--key needs --pca, the store that holds the components.")
    method = method or ("king" if lists else "gcta")
    zarr = output if output and output.lower().rstrip("/").endswith(".zarr") else None
    report = KinshipReport(None if zarr else output, overwrite, runtime.storage, method, pairs, unrelated)
    if zarr:
        Target.of(zarr, overwrite, runtime.storage)  # which refuses a clash before the pairs are found
    ds = selection.open(store, runtime)
    saved = zgeno.get_data(pca, key, storage_options=runtime.storage) if pca and key else pca
    options = {"min_maf": min_maf, "min_call_rate": min_call_rate, "prune": prune, "use": use, **vars(contigs)}
    options |= {"pca": saved, "components": components, "storage_options": runtime.storage}
    related = zgeno.related_pairs(ds, method, threshold, **options) if lists else None
    matrix = zgeno.kinship(ds, method, store=zarr, overwrite=overwrite, **options) if output or not lists else None
    report.write(matrix, related)
    save(related if matrix is None else matrix)
