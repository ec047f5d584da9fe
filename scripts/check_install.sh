#!/usr/bin/env bash
# Install cxrgate into a plain virtual environment, and run a new study there, or for the skinny
# install its own commands.
# Usage: scripts/check_install.sh wheel|git|skinny, with Python 3.12 or later as $PYTHON.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv env
export PATH="$scratch/env/bin:$PATH"
case "${1:-}" in
  wheel)
    pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
    pip install --quiet dist/cxrgate-*.whl
    ;;
  git) pip install --quiet "git+file://$checkout" ;;
  skinny)
    pip install --quiet "cxrgate-skinny @ git+file://$checkout#subdirectory=skinny"
    echo "Packages installed: $(pip freeze | wc -l)"
    "$checkout/scripts/check_skinny.sh"
    exit
    ;;
  *) echo "Say wheel, git or skinny." >&2 && exit 2 ;;
esac

cxrgate init study
cd study
cmp dvc.yaml "$checkout/dvc.yaml"
dvc repro
grep "Champion: chexdet" outputs/summary.md
cxrgate predict data/raw/hospital_b/films --model models:/synthetic-demo@champion --out results
