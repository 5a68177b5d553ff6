#!/usr/bin/env bash
# Fills a folder with the wheels that a node needs, to install it with no internet. Run it on a machine that has some.
#
#   wheels.sh FOLDER arm64|armhf|amd64 PYTHON-VERSION [ENGINES]
#
# On the node, `dpkg --print-architecture` and `python3 -V` give the two. ENGINES is litert unless set.
set -euo pipefail
if [ $# -lt 3 ]; then
  sed -n '2,6s/^# \?//p' "$0" >&2
  exit 2
fi
folder=$1 architecture=$2 version=$3 engines=${4:-litert}
project=$(cd "$(dirname "$0")/.." && pwd)
pip=("${PYTHON:-python3}" -m pip --quiet --disable-pip-version-check)
download=("${pip[@]}" download --dest "$folder" --only-binary :all: --python-version "$version"
  --constraint "$project/constraints.txt")

case $architecture in
  arm64) machine=aarch64 ;;
  amd64) machine=x86_64 ;;
  armhf) machine= ;;
  *) echo "Error: there is no architecture '$architecture'. Use arm64, armhf or amd64." >&2 && exit 2 ;;
esac

rm -f "$folder"/spanwatch-*.whl
"${pip[@]}" wheel --no-deps --wheel-dir "$folder" "$project"
package=$(echo "$folder"/spanwatch-*.whl)
if [ -z "$machine" ]; then
  "${download[@]}" --platform any pip paho-mqtt dacite pyserial
else
  [ "$engines" = numpy ] || package+="[$engines]"
  # Every glibc up to Bookworm's, which is 2.36.
  "${download[@]}" --platform={manylinux2014,manylinux_2_{17..36}}_"$machine" pip "$package"
fi
echo "The wheels are in $folder. On the node: sudo deploy/install.sh --wheels FOLDER NODE-FOLDER"
