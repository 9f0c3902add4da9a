"""Measure zgeno beside its peers, on the same input with the same threads, and print a Markdown table.

    python benchmarks/run.py [NAME ...]

Needs the Debian packages of ci/install-peers.sh, the extras `test` and `benchmark`, and minio, jamma and bio2zarr's
vcf2zarr on the PATH. Each case checks that both sides found the same answer. All together take hours.
The exit status is 1 if a target is missed.
"""

import argparse
import logging
import os
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import measuring

measuring.restart_without_handicaps()

from inputs import Inputs  # noqa: E402

MODULES = [import_module(f"cases.{own.name}") for own in iter_modules([str(Path(__file__).with_name("cases"))])]
CASES = {case.__name__: case for module in MODULES for case in module.CASES}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--data", default=Path(__file__).with_name("data"), help="where to keep inputs and results")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"unknown: {', '.join(unknown)}")
    logging.disable(logging.WARNING)
    inputs = Inputs(arguments.data)
    (inputs.folder / "results").mkdir(exist_ok=True)
    os.chdir(inputs.folder / "results")
    print("| Work | zgeno | Peer | Ratio | Target |\n|---|---|---|---|---|")
    for name in arguments.names or CASES:
        CASES[name](inputs)
    sys.exit(not all(measuring.rows))
