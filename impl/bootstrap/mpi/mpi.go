// Package mpi calls the MPI library that the program has loaded, if any. It knows the ABIs of Open MPI and of MPICH,
// which Intel MPI, MVAPICH and Cray MPICH share.
package mpi

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/ebitengine/purego"
)

// MPICH's handles are constants, where Open MPI's are the addresses of its objects.
const (
	mpichWorld = 0x44000000
	mpichNull  = 0x04000000
	mpichByte  = 0x4c00010d
)

// Library is an MPI library. A nil one stands for none.
type Library struct{ handle uintptr }

// Find loads nothing. It also sees a library that came in privately, as Python's modules do.
func Find() *Library {
	const loadedOnly = 4 // RTLD_NOLOAD
	if l := (&Library{purego.RTLD_DEFAULT}); l.symbol("PMPI_Initialized") != 0 {
		return l
	}
	for _, name := range []string{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"} {
		if handle, err := purego.Dlopen(name, purego.RTLD_LAZY|loadedOnly); err == nil {
			return &Library{handle}
		}
	}
	return nil
}

func (l *Library) symbol(name string) uintptr {
	address, _ := purego.Dlsym(l.handle, name)
	return address
}

// call goes past profiling tools, which should see only the program's own calls.
//
//go:uintptrescapes
func (l *Library) call(name string, arguments ...uintptr) error {
	function := l.symbol("P" + name)
	if function == 0 {
		return fmt.Errorf("the program's MPI library has no P%s", name)
	}
	if status, _, _ := purego.SyscallN(function, arguments...); int32(status) != 0 {
		return fmt.Errorf("%s failed with code %d", name, int32(status))
	}
	return nil
}

func (l *Library) flag(name string) bool {
	var set int32
	return l != nil && l.call(name, uintptr(unsafe.Pointer(&set))) == nil && set != 0
}

// Initialized says whether the program has ever called MPI_Init.
func (l *Library) Initialized() bool { return l.flag("MPI_Initialized") || l.Finalized() }

// Finalized says whether the program has called MPI_Finalize.
func (l *Library) Finalized() bool { return l.flag("MPI_Finalized") }

// Communicator is a group of MPI processes.
type Communicator struct {
	library          *Library
	handle, byteType uintptr
	rank, size       int32
}

// Communicator takes a C MPI_Comm*, or nil for MPI_COMM_WORLD.
func (l *Library) Communicator(pointer unsafe.Pointer) (*Communicator, error) {
	switch {
	case l == nil:
		return nil, errors.New("the program has loaded no shared MPI library. Link it with one and call MPI_Init first")
	case !l.Initialized() || l.Finalized():
		return nil, errors.New("MPI is not running. Make this call between MPI_Init and MPI_Finalize")
	}
	c := &Communicator{library: l}
	var null uintptr
	if world := l.symbol("ompi_mpi_comm_world"); world != 0 {
		c.handle, c.byteType, null = world, l.symbol("ompi_mpi_byte"), l.symbol("ompi_mpi_comm_null")
		if pointer != nil {
			c.handle = *(*uintptr)(pointer)
		}
	} else if l.symbol("MPIR_Dup_fn") != 0 {
		c.handle, c.byteType, null = mpichWorld, mpichByte, mpichNull
		if pointer != nil {
			c.handle = uintptr(*(*uint32)(pointer))
		}
	} else {
		return nil, errors.New("the program's MPI library has neither Open MPI's ABI nor MPICH's. Start from a unique id instead")
	}
	if c.handle == null || c.handle == 0 {
		return nil, errors.New("the communicator is MPI_COMM_NULL")
	}
	return c, errors.Join(
		l.call("MPI_Comm_rank", c.handle, uintptr(unsafe.Pointer(&c.rank))),
		l.call("MPI_Comm_size", c.handle, uintptr(unsafe.Pointer(&c.size))),
	)
}

// Rank is the process's number.
func (c *Communicator) Rank() int { return int(c.rank) }

// Size is the number of processes.
func (c *Communicator) Size() int { return int(c.size) }

// Share offers a value of at most 255 bytes, waits for all processes to do so, and returns a way to read theirs.
func (c *Communicator) Share(value []byte) (of func(rank int) ([]byte, error), err error) {
	const slot = 256 // a length and the value
	own, all := make([]byte, slot), make([]byte, slot*c.Size())
	own[0] = byte(copy(own[1:], value))
	err = c.library.call("MPI_Allgather", uintptr(unsafe.Pointer(&own[0])), slot, c.byteType,
		uintptr(unsafe.Pointer(&all[0])), slot, c.byteType, c.handle)
	return func(rank int) ([]byte, error) { return all[slot*rank+1:][:all[slot*rank]], nil }, err
}
