#!/bin/sh
# Usage: wheel-prefix.sh BUILD FOLDER. Fills the prefix inside the Python package. A wheel can hold no symbolic link.
. packaging/common.sh
build=$1
root=$2

for command in shmemcc shmemrun shmem-info; do
  install -D -m 755 "$build/bin/$command" "$root/bin/$command"
done
for library in libshmem.so.1 libshmem_utils.so aclshmem_bootstrap_config_store.so; do
  install -D -m 755 "$build/lib/$library" "$root/lib/$library"
done
# Only linkers look for this name, and they take a script for a link.
echo 'INPUT(libshmem.so.1)' >"$root/lib/libshmem.so"
cp --recursive "$build/include" "$root/"
mkdir -p "$root/share/doc/goshmem"
third_party_notices >"$root/share/doc/goshmem/third-party-notices.txt"
