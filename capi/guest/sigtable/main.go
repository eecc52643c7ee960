// Command sigtable edits a built libshmem.so so that Go's threads leave SIGCHLD and SIGPROF blocked.
//
// The Go runtime unblocks those two on every thread, with no setting to stop it. A program's handlers would then run
// on threads that are not its own, on stacks of a few kilobytes, and its sigwait or signalfd would miss the signals.
package main

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"slices"
	"syscall"
)

// An entry of runtime.sigtable is 32 bits of flags and a string.
const (
	entrySize, entries       = 24, 65
	notify, unblock, ignored = 1 << 0, 1 << 7, 1 << 8
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: sigtable LIBRARY")
	}
	if err := patch(os.Args[1]); err != nil {
		log.Fatalf("%s: %v", os.Args[1], err)
	}
}

func patch(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	library, err := elf.NewFile(file)
	if err != nil {
		return err
	}
	symbols, err := library.Symbols()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "runtime.sigtable" && s.Size == entries*entrySize })
	if i < 0 {
		return fmt.Errorf("this Go version has no runtime.sigtable of %d entries", entries)
	}
	section := library.Sections[symbols[i].Section]
	for signal, known := range map[syscall.Signal]uint32{syscall.SIGCHLD: notify | unblock | ignored, syscall.SIGPROF: notify | unblock} {
		at, flags := int64(symbols[i].Value-section.Addr+section.Offset)+int64(signal)*entrySize, make([]byte, 4)
		if _, err := file.ReadAt(flags, at); err != nil {
			return err
		}
		if found := binary.LittleEndian.Uint32(flags); found|unblock != known {
			return fmt.Errorf("this Go version has the flags %#x for signal %d, not %#x", found, signal, known)
		}
		if _, err := file.WriteAt(binary.LittleEndian.AppendUint32(nil, known&^unblock), at); err != nil {
			return err
		}
	}
	return file.Close()
}
