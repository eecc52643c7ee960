# goshmem's commands come last, so that they do not hide Open MPI's commands of the same names.
if [ -d /opt/goshmem/bin ]; then PATH=$PATH:/opt/goshmem/bin; fi
