#!/usr/bin/env bash
# Install cxrgate into a plain virtual environment, and run a new study there.
# Usage: scripts/check_install.sh wheel|git, with Python 3.12 or later as $PYTHON.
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
  *) echo "Say wheel or git." >&2 && exit 2 ;;
esac

cxrgate init study
cd study
cmp dvc.yaml "$checkout/dvc.yaml"
dvc repro
grep "Champion: chexdet" outputs/summary.md
cxrgate predict data/raw/hospital_b/films --model models:/synthetic-demo@champion --out results
