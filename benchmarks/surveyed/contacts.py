"""The survey's jobs on contacts. cooler runs in the same warm process; no input fills two of its chunks of work."""

import filecmp
from functools import cached_property, partial
from pathlib import Path

from cases.contacts import assert_same_pixels
from numpy.testing import assert_allclose, assert_array_equal
from surveyed.cohorts import drawn
from surveyed.jobs import NEW, Input, Job
from surveyed.shapes import RESOLUTION

import zgeno

COARSE = 4 * RESOLUTION
LOAD = f"cload pairs -c1 2 -p1 3 -c2 4 -p2 5 {{i:sizes}}:{RESOLUTION} {{i.file}} "


class Pairs(Input):
    suffix, importer = ".pairs", partial(zgeno.import_contacts, resolution=RESOLUTION)

    def prepare(self):
        lines = "".join(f"{name}\t{size}\n" for name, size in self.shape.sizes.items())
        self.kept._made("sizes", lambda path: path.write_text(lines))
        self.shell("cooler " + LOAD.format(i=self) + "input.cool")
        self.rows = self.rng.integers(self.shape.contigs * self.shape.bins, size=10).tolist()
        self.regions = [f"c{own}:0-80000" for own in self.rng.integers(self.shape.contigs, size=50)]

    @cached_property
    def balanced(self):
        zgeno.balance(self.store, **NEW)
        return self.store


def cooler_command(words):
    def cooler(i):
        from cooler.cli import cli

        Path("peer.cool").unlink(missing_ok=True)
        cli.main(words.format(i=i).split(), standalone_mode=False)

    return cooler


def cooler_call(function):
    def cooler(i):
        import cooler

        return function(i, cooler, cooler.Cooler(f"{i:input.cool}"))

    return cooler


def same_pixels(resolution=None):
    return lambda i, *_: assert_same_pixels(zgeno.open_contacts(f"{i.out}.zarr", resolution), "peer.cool")


def same_text(i, *_):
    assert filecmp.cmp(f"{i.out}.bg2", "peer.bg2", shallow=False)


def squares(i, fetch):
    return [fetch(region) for region in i.regions]


JOBS = {
    "import": Job(
        lambda i: i.importer(i.source, f"{i.out}.zarr", **NEW),
        f"import {{i.source}} --resolution {RESOLUTION} -o {{i.out}}.zarr --overwrite",
        cooler_command(LOAD + "peer.cool"),
        same_pixels(),
    ),
    "export": Job(
        lambda i: zgeno.export_contacts(i.store, f"{i.out}.bg2", header=False, **NEW),
        "export {i.store} -o {i.out}.cool --overwrite",
        cooler_command("dump --join {i:input.cool} -o peer.bg2"),
        same_text,
    ),
    "copy": Job(
        lambda i: zgeno.copy_contacts(i.store, f"{i.out}.zarr", **NEW), "copy {i.store} -o {i.out}.zarr --overwrite"
    ),
    "merge": Job(
        lambda i: zgeno.merge_contacts([i.store, i.store], f"{i.out}.zarr", **NEW),
        "merge {i.store} {i.store} -o {i.out}.zarr --overwrite",
        cooler_command("merge peer.cool {i:input.cool} {i:input.cool}"),
        same_pixels(),
    ),
    "zoomify": Job(
        lambda i: zgeno.zoomify(i.store, [COARSE], output=f"{i.out}.zarr", **NEW),
        f"contacts zoomify {{i.store}} --resolutions {COARSE} -o {{i.out}}.zarr --overwrite",
        cooler_command("coarsen -k 4 {i:input.cool} -o peer.cool"),
        same_pixels(COARSE),
    ),
    "balance": Job(
        lambda i: zgeno.balance(i.store, **NEW)[RESOLUTION],
        "contacts balance {i.store} --overwrite",
        cooler_call(lambda i, cooler, opened: cooler.balance_cooler(opened)[0]),
        lambda i, ours, theirs: assert_allclose(ours, theirs, 1e-5),
    ),
    "expected": Job(
        lambda i: zgeno.expected(i.balanced, save=False),
        "contacts expected {i.balanced} --no-save -o {i.out}.tsv --overwrite",
    ),
    "plot_contacts": Job(
        lambda i: drawn(zgeno.plot_contacts(i.balanced)), "contacts plot {i.balanced} -o {i.out}.png --overwrite"
    ),
    "open, 10 rows": Job(
        lambda i: zgeno.open_contacts(i.store).rows(i.rows).toarray(),
        peer=cooler_call(lambda i, _, opened: [opened.matrix(balance=False)[row : row + 1, :][0] for row in i.rows]),
        agree=lambda i, ours, theirs: assert_array_equal(ours, theirs),
    ),
    "open, 50 squares": Job(
        lambda i: squares(i, partial(zgeno.open_contacts(i.store).fetch, balance=False)),
        peer=cooler_call(lambda i, _, opened: squares(i, opened.matrix(balance=False).fetch)),
        agree=lambda i, ours, theirs: assert_array_equal(ours, theirs),
    ),
}
