#!/usr/bin/env bash
# Install zgeno in two fresh environments under FOLDER, as its users would, and run the demonstration in each:
#   newest  a built wheel, with the machine's newest Python and the newest libraries
#   lowest  a git URL, with every library at its lower bound
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
cd "${1:?usage: packaging.sh FOLDER}"

newest_python() {
    local python
    for python in $(compgen -c python3. | grep -E '^python3\.[0-9]+$') python3 \
        "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python3; do
        "$python" -c 'import sys; print(sys.hexversion, sys.executable)' 2>/dev/null || true
    done | sort -n | tail -n 1 | cut -d ' ' -f 2-
}

demonstrate() {
    "$1/bin/python" --version
    "$1/bin/zgeno" demo "$1/demo" 2>&1 | tee "$1/demo.log"
    if grep -q Warning "$1/demo.log"; then
        echo "The demonstration gave a warning." >&2
        exit 1
    fi
}

"$(newest_python)" -m venv newest
newest/bin/pip wheel --quiet --no-deps --wheel-dir wheel "$checkout"
newest/bin/pip install --quiet "$(echo wheel/zgeno-*-py3-none-any.whl)"
demonstrate newest

# A repository of the files as they are, committed or not.
git init --quiet repository
git -C repository --work-tree "$checkout" add --all
git -C repository -c user.name=ci -c user.email= commit --quiet --message "The checkout"
python3 -m venv lowest
python3 - "$checkout/pyproject.toml" >bounds.txt <<'PYTHON'
import re, sys, tomllib

with open(sys.argv[1], "rb") as file:
    for requirement in tomllib.load(file)["project"]["dependencies"]:
        print(re.sub(r"(\[\w+\])?>=", "==", requirement))
PYTHON
lowest/bin/pip install --quiet --constraint bounds.txt "git+file://$PWD/repository"
demonstrate lowest
