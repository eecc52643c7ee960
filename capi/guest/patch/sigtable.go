package main

import (
	"encoding/binary"
	"fmt"
	"syscall"
)

// An entry of runtime.sigtable is 32 bits of flags and a string.
const (
	entrySize = 24
	entries   = 65
)

// The runtime's flags.
const (
	notify   = 1 << 0
	throw    = 1 << 2
	setStack = 1 << 6
	unblock  = 1 << 7
	ignored  = 1 << 8
)

// Go takes this signal for one of musl's own, but glibc gives it to programs.
const sigrtmin = syscall.Signal(34)

// programSignals are those that Go unblocks although a program may use them, with their other flags.
var programSignals = map[syscall.Signal]uint32{
	syscall.SIGSTKFLT: throw,
	syscall.SIGCHLD:   notify | ignored,
	syscall.SIGPROF:   notify,
	sigrtmin:          setStack,
}

// keepSignalsBlocked stops the runtime from unblocking the program's signals on its threads. Their handlers would run
// there on stacks of a few kilobytes, and the program's sigwait or signalfd would miss them.
func keepSignalsBlocked(table []byte) error {
	if len(table) != entries*entrySize {
		return fmt.Errorf("this Go release has a runtime.sigtable of %d bytes, not %d", len(table), entries*entrySize)
	}
	for signal, flags := range programSignals {
		entry := table[signal*entrySize:]
		if found := binary.LittleEndian.Uint32(entry); found&^unblock != flags {
			return fmt.Errorf("this Go release has the flags %#x for signal %d, not %#x", found, signal, flags|unblock)
		}
		binary.LittleEndian.PutUint32(entry, flags)
	}
	return nil
}
