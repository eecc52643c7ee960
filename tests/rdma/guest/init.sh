#!/bin/busybox sh
# The guest's first process. It enters the host's files, makes the Soft-RoCE device and starts the agent.
set -e
trap 'poweroff -f' EXIT
/bin/busybox --install -s /bin
# A driver for a feature that the emulated processor lacks fails to load, and is not needed.
for module in /modules/*; do insmod "$module" 2>/dev/null || true; done
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t devtmpfs dev /host/dev
mkdir /host/dev/shm
mount -t tmpfs shm /host/dev/shm
ln -s /proc/self/fd /host/dev/fd

# The device needs an interface with a carrier. Both ends of the pair stay in the guest.
echo 0 >/host/proc/sys/net/ipv6/conf/default/accept_dad
chroot /host /bin/ip -batch - <<END
link set dev lo up
link add name near mtu 9000 type veth peer name far mtu 9000
link set dev near up
link set dev far up
END
until grep -q near /host/proc/net/if_inet6; do sleep 0.1; done
chroot /host /usr/bin/rdma link add rxe0 type rxe netdev near
until grep -q ACTIVE /host/sys/class/infiniband/rxe0/ports/1/state; do sleep 0.1; done
chmod 666 /host/dev/infiniband/*
echo 0 >/host/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan

# The device has no counter of one-sided traffic, so a probe counts its checks of keys, by the access asked for.
mount -t tracefs tracefs /host/sys/kernel/tracing
echo 'p:rxe/key_check lookup_mr access=$arg2:u32' >/host/sys/kernel/tracing/kprobe_events
echo 'hist:keys=access' >/host/sys/kernel/tracing/events/rxe/key_check/trigger

ulimit -l unlimited
port=$(ls /host/dev/vport*)
chroot /host "$(cat /agent)" -rdma.agent "${port#/host}"
