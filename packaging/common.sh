# Sourced by the scripts beside it, which make runs from the top of the source tree.
set -eu
umask 022

release=$(sed -n 's/.*Release *= "\(.*\)"/\1/p' impl/version/version.go)

# Prints the folder that PREFIX and DESTDIR name.
destination() {
  case $PREFIX in
    "~" | "~/"*) PREFIX=$HOME${PREFIX#"~"} ;; # only some shells expand it after =
    "") echo "PREFIX is empty. Name a folder, as in make install PREFIX=/opt/goshmem" >&2 && exit 1 ;;
  esac
  case ${DESTDIR-}$PREFIX in
    *[[:cntrl:]]*) echo "PREFIX or DESTDIR holds a control character. Check the script that sets it for DOS line ends." >&2 && exit 1 ;;
  esac
  realpath --canonicalize-missing --no-symlinks -- "${DESTDIR:+$DESTDIR/}$PREFIX"
}

# The binaries hold Go's runtime and some modules, whose licences ask for their notices to go along.
third_party_notices() {
  {
    echo "Go $($GO env GOROOT)"
    CGO_ENABLED=1 $GO list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./capi ./cmd/... | sort -u
  } | while read -r module folder; do
    printf '==== %s ====\n\n' "$module"
    find "$folder/" -maxdepth 1 -type f \( -name 'LICEN[CS]E*' -o -name 'NOTICE*' \) -exec cat {} +
    echo
  done
}

# needed_glibc PATH... prints the oldest glibc that can load the binaries at or below each PATH.
needed_glibc() {
  LC_ALL=C find "$@" -type f -perm -u+x -exec readelf --version-info {} + |
    sed -n 's/GLIBC_ABI_DT_RELR/GLIBC_2.36/; s/.*Name: GLIBC_\([0-9.]*\) .*/\1/p' | sort -V | tail -n 1
}
