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
