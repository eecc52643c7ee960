package startup

import (
	"fmt"
	"os"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/transport/shm"
)

// files are those of a PE that its neighbours map.
type files struct {
	process         int
	memory, globals shm.Handle
	control         shm.Handle // only in an elastic job
}

func (j *Job) offerFiles() files {
	own := files{process: os.Getpid(), memory: shm.Offer(j.File.Descriptor)}
	if j.options.Settings.Globals == "shared" {
		own.globals = shm.Offer(j.options.Program.File)
	}
	if j.ControlFile != j.File {
		own.control = shm.Offer(j.ControlFile.Descriptor)
	}
	return own
}

// handles lists those that exist.
func (f files) handles() []shm.Handle {
	handles := []shm.Handle{f.memory, f.globals}
	if f.control.Inode != 0 {
		handles = append(handles, f.control)
	}
	return handles
}

// areHeld reports whether the PE still has its memory, which it does until it dies or has finalized.
func (f files) areHeld() bool { return f.memory.IsOpenIn(f.process) }

func (f files) encode() []byte {
	encoded := fmt.Append(nil, f.process)
	for _, h := range f.handles() {
		encoded = fmt.Appendf(encoded, " %d %d %d %d", h.Thread, h.Descriptor, h.Device, h.Inode)
	}
	return encoded
}

// encodedFiles holds some PEs' files by rank. A PE decodes only those that it uses.
type encodedFiles map[int][]byte

func filesIn(table control.Table) encodedFiles {
	all := encodedFiles{}
	for _, class := range table {
		for _, pe := range class.PEs {
			all[pe] = class.Value
		}
	}
	return all
}

// of returns a PE's files. Those that it has not named lead nowhere.
func (e encodedFiles) of(rank int) (f files) {
	fields := []any{&f.process}
	for _, h := range []*shm.Handle{&f.memory, &f.globals, &f.control} {
		fields = append(fields, &h.Thread, &h.Descriptor, &h.Device, &h.Inode)
	}
	_, _ = fmt.Sscan(string(e[rank]), fields...) // it stops where the list ends
	return f
}
