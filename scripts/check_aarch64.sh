#!/usr/bin/env bash
# Cross-builds mezzotint for 64-bit ARM, and draws a picture with it under qemu-aarch64.
#
#   scripts/check_aarch64.sh [WORK_FOLDER]
#
# It needs Debian, `make system-packages`, and the checkout's own mezzotint on PATH to compare with.
# The ARM system is unpacked into the folder, and nothing is installed on this one.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(realpath -m "${1:-$checkout/build/aarch64}")
root=$work/root site=$work/site

if [ ! -e "$work/python" ]; then
  mkdir -p "$root" "$work"/apt/{lists,archives}/partial
  touch "$work/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$work/apt"
       -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  printf '#!/bin/sh\nPYTHONPATH=%q exec qemu-aarch64 -cpu "${ARM_CPU:-cortex-a72}" -L %q %q "$@"\n' \
    "$site" "$root" "$root/usr/bin/python3" > "$work/python"
  chmod +x "$work/python"
fi
version=$("$work/python" -c 'import sysconfig; print(sysconfig.get_python_version())')

if [ ! -e "$site" ]; then
  python - "$checkout/pyproject.toml" > "$work/requirements.txt" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    print(*tomllib.load(file)["project"]["dependencies"], "nanobind", sep="\n")
PYTHON
  python -m pip install --quiet --target "$site" --only-binary :all: --python-version "$version" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 -r "$work/requirements.txt"
fi

cmake -S "$checkout/native" -B "$work/build" --log-level=WARNING -DSKBUILD=2 \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_C_FLAGS=-O1 -DCMAKE_CXX_FLAGS="-O1 -idirafter $root/usr/include" \
  -DPython_EXECUTABLE="$work/python" -DPython_INCLUDE_DIR="$root/usr/include/python$version" \
  -Dnanobind_DIR="$site/nanobind/cmake"
cmake --build "$work/build" --parallel 2
rm -rf "$site/mezzotint"
cp -r "$checkout/src/mezzotint" "$site"
cmake --install "$work/build" --prefix "$site"

cd "$work"
cifar=$(python -c 'from huggingface_hub import snapshot_download as get
print(get("google/ddpm-cifar10-32", allow_patterns=["*.json", "*.safetensors"]))')
job=(generate -m "$cifar" --type q8_0 --steps 2 --sampling-method ddim)
mezzotint "${job[@]}" -o here.png
for cpu in cortex-a72 cortex-a76; do
  ARM_CPU=$cpu ./python -m mezzotint "${job[@]}" -o "$cpu.png" --report "$cpu.json"
  python - "$cpu" <<'PYTHON'
import json, sys
import numpy as np
from PIL import Image

cpu = sys.argv[1]
here, there = (np.asarray(Image.open(f"{name}.png"), float) for name in ("here", cpu))
with open(f"{cpu}.json") as file:
    kernels = json.load(file)["machine"]["instruction_set"]
error = float(np.sqrt(np.mean((here - there) ** 2)))
print(f"{cpu}: {kernels} kernels, {error:.2f} of 255 RMS from this machine's picture")
sys.exit(not kernels.startswith("neon") or error > 2.55)
PYTHON
done
