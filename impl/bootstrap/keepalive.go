package bootstrap

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/system"
)

// watch keeps other users off a local socket, and makes a network connection fail when its peer stays unreachable.
// The peer's kernel answers the probes, so a PE that is stopped in a debugger does not count as dead.
func (j joiner) watch(conn net.Conn) error {
	j.keepFromChildren(conn)
	if local, ok := conn.(*net.UnixConn); ok {
		return system.CheckPeer(local)
	}
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(descriptor uintptr) { failure = limitSilence(int(descriptor), j.silence()) })
	return errors.Join(err, failure)
}

func limitSilence(descriptor int, limit time.Duration) error {
	if limit <= 0 {
		return nil
	}
	limit = min(limit, 24*time.Hour)
	// The kernel looks at the limit only when a probe is due, so it is set one probe short, but so that one is sent.
	probe := max(limit/4, time.Second).Truncate(time.Second)
	set := func(option int, value int64) error {
		return unix.SetsockoptInt(descriptor, unix.IPPROTO_TCP, option, int(value))
	}
	return errors.Join(set(unix.TCP_KEEPIDLE, int64(probe.Seconds())), set(unix.TCP_KEEPINTVL, int64(probe.Seconds())),
		set(unix.TCP_USER_TIMEOUT, max(limit-probe, probe+probe/2).Milliseconds()))
}
