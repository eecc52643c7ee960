// Package system holds what several packages need from the process and its kernel. It imports none of them.
package system

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Kernel is the same for processes under one running kernel. Without /proc, the host's name stands for it.
func Kernel() string {
	name := Text("/proc/sys/kernel/random/boot_id")
	if name == "" {
		name, _ = os.Hostname()
	}
	return name
}

// Text returns a small file's content without the space around it, or nothing if it cannot be read. It takes half the
// system calls of os.ReadFile, which offers each file to the runtime's poller.
func Text(name string) string {
	descriptor, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(descriptor)
	var (
		content []byte
		piece   [2048]byte
	)
	for {
		n, _ := unix.Read(descriptor, piece[:])
		if n <= 0 {
			return strings.TrimSpace(string(content))
		}
		content = append(content, piece[:n]...)
	}
}

// Network is the same for processes that share a loopback interface and abstract sockets.
func Network() string {
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return Kernel() + namespace
}

// CheckUser fails if a local socket leads to another user. Abstract sockets have no permissions to do that.
func CheckUser(socket int) error {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err == nil && int(peer.Uid) != os.Geteuid() {
		return fmt.Errorf("the socket's other end belongs to user %d", peer.Uid)
	}
	return err
}

// CheckPeer is CheckUser for a connection.
func CheckPeer(conn syscall.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(descriptor uintptr) { failure = CheckUser(int(descriptor)) })
	return cmp.Or(err, failure)
}

// AllowDescriptors makes room for more open files, and fails if the hard limit gives too little. It raises the soft
// limit only for a job that needs it, since select breaks above the usual one.
func AllowDescriptors(more int) error {
	const spare = 16 // for the rest of start-up
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	open, err := os.ReadDir("/proc/self/fd")
	inUse := uint64(len(open))
	if errors.Is(err, unix.EMFILE) {
		inUse = limit.Cur
	}
	need := inUse + uint64(more+spare)
	if limit.Cur >= need {
		return nil
	}
	limit.Cur = min(need+limit.Cur, limit.Max) // the program keeps the room that it had
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || limit.Cur >= need {
		return err
	}
	return fmt.Errorf("that needs %d open files, and the limit is %d. Raise ulimit -Hn", need, limit.Max)
}

// Within waits for work, but no longer than limit. The work then goes on in the background.
func Within(limit time.Duration, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-time.After(limit):
	}
}

// Yield offers this thread's core to another. Go's scheduler is not involved.
func Yield() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// Nap pauses this thread, where Go's timers would round up to a millisecond. A signal may shorten it.
func Nap(length time.Duration) {
	pause := unix.NsecToTimespec(int64(length))
	_ = unix.Nanosleep(&pause, nil)
}
