#!/bin/sh
# Usage: install.sh BUILD. Copies a build to DESTDIR/PREFIX. No installed file holds that path, so the tree can be moved.
. packaging/common.sh
build=$1
root=$(destination)

case $root in
  *:*) echo "Cannot install in $root: the loader and PATH read a colon as the end of a folder's name." >&2 && exit 1 ;;
  "$(realpath "$build")" | "$PWD") echo "Cannot install in $root, which is what gets copied. Give another PREFIX." >&2 && exit 1 ;;
esac

# copy MODE FROM TO PATH... copies the files and links at or below each PATH in FROM to the same place in TO.
copy() {
  mode=$1 from=$2 to=$root/$3
  shift 3
  (cd "$from" && find "$@" ! -type d) | while IFS= read -r name; do
    if [ -L "$from/$name" ]; then
      mkdir -p "$(dirname "$to/$name")"
      ln -sfn "$(readlink "$from/$name")" "$to/$name"
    else
      install -D -m "$mode" "$from/$name" "$to/$name"
    fi
  done
}

fill_in() {
  sed "s/@RELEASE@/$release/" "packaging/$1" | install -D -m 644 /dev/stdin "$root/$2"
}

copy 755 "$build" . bin
copy 755 "$build/lib" lib . -name '*shmem*.so*' ! -path './goshmem/*'
copy 644 "$build" . include
copy 755 "$build/emulator" lib/goshmem/emulator lib64
copy 644 "$build/emulator" lib/goshmem/emulator include
copy 755 "$build" . lib/goshmem/nvshmem lib/goshmem/gpu-emulator -name '*.so*'
copy 644 "$build" . lib/goshmem/nvshmem lib/goshmem/gpu-emulator ! -name '*.so*'
copy 644 packaging/cmake lib/cmake/SHMEM SHMEMConfig.cmake
fill_in cmake/SHMEMConfigVersion.cmake.in lib/cmake/SHMEM/SHMEMConfigVersion.cmake
fill_in shmem.pc.in lib/pkgconfig/shmem.pc
fill_in modulefile.in "share/modulefiles/goshmem/$release"
copy 644 . share/doc/goshmem README.md docs examples
# The manual has thousands of links, too many to copy one by one.
cp --recursive --no-dereference --remove-destination --no-preserve=mode "$build/share/man/." "$root/share/man/"
echo "Installed goshmem $release in $root"
