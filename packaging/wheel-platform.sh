#!/bin/sh
# Usage: wheel-platform.sh BUILD. Prints the wheel's platform tag. The binaries link only to glibc, so its version decides.
. packaging/common.sh
build=$1
library=$build/lib/libshmem.so.1

case $(LC_ALL=C readelf --file-header "$library") in
  *X86-64*) machine=x86_64 ;;
  *AArch64*) machine=aarch64 ;;
  *) echo "$library is for neither x86-64 nor aarch64." >&2 && exit 1 ;;
esac
glibc=$(needed_glibc "$build/bin" "$library")
echo "manylinux_$(echo "$glibc" | tr . _)_$machine"
