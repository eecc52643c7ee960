#!/bin/sh
# Usage: package.sh BUILD NFPM... Writes a .deb, an .rpm and a tarball to BUILD/packages.
. packaging/common.sh
build=$1
shift
ARCH=$($GO env GOARCH)
name=goshmem-$release-linux-$ARCH
packages=$build/packages
STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
tree=$STAGE/tree

PREFIX=$tree DESTDIR= packaging/install.sh "$build" >/dev/null

third_party_notices >"$tree/share/doc/goshmem/third-party-notices.txt"

# pkg-config does not follow a link to learn where a file lies, so the copy on its own path names the prefix.
sed 's|^prefix=.*|prefix=/opt/goshmem|' "$tree/lib/pkgconfig/shmem.pc" >"$STAGE/shmem.pc"

GLIBC=$(needed_glibc "$tree")

mkdir -p "$packages"
find "$packages" -type f ! -name '*.whl' -delete
tar -C "$STAGE" --owner=0 --group=0 --numeric-owner --sort=name --transform "s|^tree|$name|S" -czf "$packages/$name.tar.gz" tree
echo "created archive: $packages/$name.tar.gz"
export ARCH GLIBC STAGE RELEASE="$release" MAINTAINER="${MAINTAINER:-goshmem}"
for format in deb rpm; do
  "$@" package --config packaging/nfpm.yaml --packager $format --target "$packages"
done
