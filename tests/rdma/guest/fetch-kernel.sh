#!/bin/bash
# Usage: fetch-kernel.sh FOLDER
# Fills FOLDER with Debian's kernel and the modules that the guest loads, numbered in their order. Needs no privilege.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
mkdir -p "$(dirname "$1")"
work=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
apt-get download -qq "${package:?apt knows no linux-image-amd64}"
dpkg -x ./*.deb package
version=$(ls package/lib/modules)
depmod -b package "$version"

mkdir -p kernel/modules
cp "package/boot/vmlinuz-$version" kernel/vmlinuz
modprobe -d package -S "$version" --show-depends -a virtio_pci virtio_console 9pnet_virtio 9p crc32_generic veth ib_uverbs rdma_rxe rdma_ucm |
  awk '$1 == "insmod" && !seen[$2]++ {print 100 + NR, $2}' |
  while read -r number module; do cp "$module" "kernel/modules/$number-${module##*/}"; done
# Another run may have been quicker.
mv -T kernel "$1" || test -e "$1/vmlinuz"
