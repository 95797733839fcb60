#!/usr/bin/env bash
# Installs the committed package as users do, outside the checkout, and uses it there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PYG_SKELETON_CACHE=$work/cache

git clone --quiet "$root" source
"$root/.venv/bin/pip" wheel --quiet --no-deps --wheel-dir dist ./source

"$root/.venv/bin/python" -m venv env

for source in "$work"/dist/*.whl "git+file://$work/source"; do
  echo "== $source"
  rm -rf run
  env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" "$source"

  test -f env/lib/*/site-packages/pyg_skeleton/py.typed
  env/bin/python -c "from pyg_skeleton.datasets import generate_ntu; generate_ntu('clips', 3)"
  env/bin/pyg-skeleton train clips --out run --epochs 2
  env/bin/pyg-skeleton predict run clips/S002C001P003R001A001.skeleton | grep -E ' A0[0-9]{2} '
  for extra in "plot curves" export; do
    if env/bin/pyg-skeleton $extra run --out out.png 2>message; then exit 1; fi
    grep -F "pip install 'pyg-skeleton[${extra% *}]'" message
  done
  env/bin/pip uninstall --quiet --yes pyg-skeleton
done
