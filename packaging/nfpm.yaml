# package.sh sets the variables. Open MPI owns /usr/bin/shmemcc, shmemrun and the osh* names, so the tree goes to /opt.
name: goshmem
version: ${RELEASE}
release: 1
arch: ${ARCH}
platform: linux
section: libdevel
priority: optional
maintainer: ${MAINTAINER}
description: |
  OpenSHMEM 1.6 library for C and C++, with its launcher and compiler wrappers
  It installs in /opt/goshmem. Put /opt/goshmem/bin first in PATH, load the
  module goshmem, or call shmemcc.goshmem and shmemrun.goshmem.
rpm:
  buildhost: localhost
overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})"]
    recommends: [gcc, g++, libc6-dev]
    suggests: [libucx0, openssh-client]
  rpm:
    depends: ["glibc >= ${GLIBC}"]
    recommends: [gcc, gcc-c++, glibc-devel]
    suggests: [ucx, openssh-clients]
contents:
  - {src: "${STAGE}/tree", dst: /opt/goshmem, type: tree, expand: true}
  - {src: "${STAGE}/shmem.pc", dst: /usr/share/pkgconfig/shmem.pc, expand: true}
  - {src: packaging/profile.sh, dst: /etc/profile.d/goshmem.sh, type: config, file_info: {mode: 0644}}
  - {src: /opt/goshmem/lib/cmake/SHMEM, dst: /usr/share/cmake/SHMEM, type: symlink}
  - {src: /opt/goshmem/share/doc/goshmem, dst: /usr/share/doc/goshmem, type: symlink}
  - {src: /opt/goshmem/share/modulefiles/goshmem, dst: /usr/share/modules/modulefiles/goshmem, type: symlink, packager: deb}
  - {src: /opt/goshmem/share/modulefiles/goshmem, dst: /usr/share/modulefiles/goshmem, type: symlink, packager: rpm}
  - {src: /opt/goshmem/bin/shmemcc, dst: /usr/bin/shmemcc.goshmem, type: symlink}
  - {src: /opt/goshmem/bin/shmemc++, dst: /usr/bin/shmemc++.goshmem, type: symlink}
  - {src: /opt/goshmem/bin/shmemrun, dst: /usr/bin/shmemrun.goshmem, type: symlink}
  - {src: /opt/goshmem/bin/shmem-info, dst: /usr/bin/shmem-info, type: symlink}
