# Runs a command beside a second network namespace, which a PE enters through $SECOND_HOST. Both share the RDMA device.
set -e
SECOND_HOST=$(mktemp)
export SECOND_HOST
unshare --net="$SECOND_HOST" true
ip link add name first type veth peer name second netns "$SECOND_HOST"
trap 'ip link delete dev first; umount "$SECOND_HOST"; rm "$SECOND_HOST"' EXIT
ip address add 10.9.0.1/24 dev first
ip link set dev first up
nsenter --net="$SECOND_HOST" ip -batch - <<END
address add 10.9.0.2/24 dev second
link set dev second up
link set dev lo up
END
# Without that capability ulimit -l holds for root too.
setpriv --bounding-set=-ipc_lock "$@"
