#!/usr/bin/env bash
# Makes a node's Python environment on Raspberry Pi OS or Debian. The installer and the node's image both use it.
#
#   environment.sh FOLDER ENGINES [WHEELS]
#
# ENGINES is numpy, litert, onnx or litert,onnx. With a folder of WHEELS, nothing is downloaded.
set -euo pipefail
folder=$1 engines=$2 wheels=${3:-}
project=$(cd "$(dirname "$0")/.." && pwd)
python=/usr/bin/python3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

needed=()
[ -x $python ] || needed+=(python3)
if [ "$(getconf LONG_BIT)" = 32 ]; then
  # 32-bit ARM has no wheels of NumPy or of the faster engines, so it runs on Debian's NumPy.
  engines=numpy venv_options=(--system-site-packages) pip_options=()
  for name in numpy cryptography; do
    [ -d /usr/lib/python3/dist-packages/$name ] || needed+=("python3-$name")
  done
else
  venv_options=() pip_options=(--constraint "$project/constraints.txt")
fi
if [ -z "$wheels" ]; then
  compgen -G '/usr/share/python-wheels/pip-*.whl' >/dev/null || needed+=(python3-pip-whl ca-certificates)
fi
if [ ${#needed[@]} -gt 0 ]; then
  if ! { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${needed[@]}"; }; then
    echo "Error: wheels cannot stand in for ${needed[*]}. Install that with apt, then try again." >&2
    exit 2
  fi
fi
if ! $python -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  echo "Error: this is $($python -V); the node needs 3.11 or later, as in Raspberry Pi OS Bookworm." >&2
  exit 2
fi

package=$project
if [ -n "$wheels" ]; then
  package=spanwatch
  pip_options+=(--no-index --find-links "$wheels")
fi
[ "$engines" = numpy ] || package+="[$engines]"
pips=("${wheels:-/usr/share/python-wheels}"/pip-*.whl)
if [ ! -f "${pips[0]}" ]; then
  echo "Error: $wheels has no wheel of pip. Fill it with deploy/wheels.sh." >&2
  exit 2
fi

# pip stays outside the environment, and only the modules that the node imports are compiled: both save tens of MB.
$python -m venv --without-pip "${venv_options[@]}" "$folder"
$python -m zipfile --extract "${pips[0]}" "$scratch"
PYTHONPATH=$scratch "$folder/bin/python" -m pip install --quiet --no-compile --no-cache-dir --only-binary :all: \
  --disable-pip-version-check "${pip_options[@]}" "$package"
"$folder/bin/python" -I - <<'PYTHON'
import importlib, pkgutil
import cryptography.hazmat.primitives.asymmetric.ed25519, cryptography.hazmat.primitives.serialization
import numpy.fft, serial, spanwatch_edge

for module in pkgutil.walk_packages(spanwatch_edge.__path__, "spanwatch_edge."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
PYTHON

# An engine can die on import on some processors. The node then passes it over, so that fails no installation.
load() { ORT_DISABLE_TELEMETRY=1 "$folder/bin/python" -I -c "import $1" || echo "Warning: $1 does not load here." >&2; }
[[ $engines != *litert* ]] || load ai_edge_litert.interpreter
[[ $engines != *onnx* ]] || load onnxruntime
