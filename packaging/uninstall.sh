#!/bin/sh
# Usage: uninstall.sh BUILD. Removes from DESTDIR/PREFIX what install.sh puts there, and the folders that leaves empty.
. packaging/common.sh
root=$(destination)
model=$(mktemp -d)
trap 'rm -rf "$model"' EXIT
PREFIX=$model DESTDIR= packaging/install.sh "$1" >/dev/null

if ! cmp -s "$model/lib/cmake/SHMEM/SHMEMConfigVersion.cmake" "$root/lib/cmake/SHMEM/SHMEMConfigVersion.cmake"; then
  # Commands and headers of these names would be another library's.
  echo "$root holds no goshmem $release. Give the PREFIX that make install was given." >&2
  exit 1
fi
cd "$root"
find "$model" ! -type d -printf '%P\0' | xargs -0 rm -f --
find "$model" -mindepth 2 -depth -type d -printf '%P\0' | xargs -0 rmdir --ignore-fail-on-non-empty --
echo "Removed goshmem $release from $root"
