#!/usr/bin/env bash
# Install the agent from aarch64 wheels under qemu-user, and compare its scores with this machine's.
# It shows that the answers agree, and nothing about a Pi's speed. For Debian 12, as root:
#
#   sudo apt install debootstrap mosquitto qemu-user-static
#   make test && sudo benchmarks/arm.sh
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/.."

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT

# Debian's arm64 Python is only unpacked, so that the kernel need not be taught to run ARM programs.
debootstrap --arch=arm64 --foreign --variant=minbase --include=python3 bookworm "$work/root" >/dev/null
for package in "$work"/root/var/cache/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$work/arm"
done
ln -sfr "$work/arm/lib/aarch64-linux-gnu/ld-linux-aarch64.so.1" "$work/arm/lib"
PYTHON=.venv/bin/python deploy/wheels.sh "$work/wheels" 3.11 aarch64 >/dev/null

# The Cortex-A72 is the Pi 4's core. OpenBLAS and NumPy choose their routines by it.
python=(qemu-aarch64-static -cpu cortex-a72 -L "$work/arm" -E "PYTHONPATH=$work/site"
    "$work/arm/usr/bin/python3.11" -s -P)
pip=("$work"/wheels/pip-*.whl)
"${python[@]}" "${pip[0]}/pip" --isolated --quiet install --no-index --find-links "$work/wheels" \
    --no-compile --root-user-action ignore --target "$work/site" plantwatch
.venv/bin/python -m tests.deploy.same_scores "${python[@]}"
