#!/usr/bin/env bash
# Lint, type-check and test in a fresh environment, with every peer present.
set -euo pipefail
cd "$(dirname "$0")/.."

bash ci/install-peers.sh

environment=$(mktemp -d)
trap 'rm -rf "$environment"' EXIT
python3 -m venv "$environment"
# sgkit needs Zarr 2, so it has an environment of its own.
(python3 -m venv "$environment/sgkit" && "$environment/sgkit/bin/pip" install --quiet "sgkit==0.10.*") &
sgkit=$!
export SGKIT_PYTHON="$environment/sgkit/bin/python"
bash ci/packaging.sh "$environment" &
packaging=$!
# The tests' S3 server. Debian has none.
if ! command -v minio >/dev/null; then
    command -v micromamba >/dev/null || { echo "Put minio or micromamba on the PATH." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$environment/minio" --override-channels -c conda-forge minio-server
    export PATH="$PATH:$environment/minio/bin"
fi
source "$environment/bin/activate"
pip install --quiet -e ".[lint]"

ruff check
ruff format --check
mypy
lint-imports
wait "$sgkit"
wait "$packaging"

# Under the newest Python and Zarr, there is time only for the examples and for the tests that lean most on libraries.
"$environment/newest/bin/pip" install --quiet "$(echo "$environment"/wheel/*.whl)[test]"
"$environment/newest/bin/python" -m pytest tests/test_examples.py tests/format tests/codecs/test_columns.py \
    tests/store/test_{saved,shards}.py tests/variants/test_datasets.py tests/stats/test_any_dataset.py \
    tests/contacts/test_rows.py tests/sequences/test_round_trips.py

# The README's test command. With CI set, a missing peer or file fails instead of skipping.
pip install -e ".[test]" && python -m pytest
