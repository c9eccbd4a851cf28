#!/usr/bin/env bash
# Fill a folder with all that an install needs where there is no internet.
#
#   deploy/wheels.sh FOLDER [PYTHON_VERSION] [ARCHITECTURE]
#
# The defaults, 3.11 and aarch64, suit Raspberry Pi OS 12; version 13 has Python 3.13.
# Copy the folder to the device, and there run: sudo FOLDER/deploy/install.sh --wheels FOLDER
set -euo pipefail

if [[ ${1:--} == -* ]]; then
    sed -n '2,7s/^# \?//p' "$0" >&2
    exit 2
fi
source=$(dirname "$(dirname "$(realpath "$0")")")
folder=$1 version=${2:-3.11} architecture=${3:-aarch64}
pip=("${PYTHON:-python3}" -m pip --quiet)

# pip takes a platform tag literally, so name each glibc up to Debian 12's.
platforms=(--platform "manylinux2014_$architecture")
for glibc in {17..36}; do
    platforms+=(--platform "manylinux_2_${glibc}_$architecture")
done

mkdir -p "$folder/docs"
rm -f "$folder"/plantwatch-*.whl "$folder"/pip-*.whl
"${pip[@]}" wheel --no-deps --wheel-dir "$folder" "$source"
wheel=("$folder"/plantwatch-*.whl)
"${pip[@]}" download --dest "$folder" --only-binary :all: --python-version "$version" \
    "${platforms[@]}" pip "${wheel[0]}[trainer]"
cp -R "$source/deploy" "$folder"
cp "$source/docs/operations.md" "$folder/docs"
echo "Copy $folder to the device, and there run: sudo FOLDER/deploy/install.sh --wheels FOLDER"
