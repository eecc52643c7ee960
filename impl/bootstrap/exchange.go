package bootstrap

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"goshmem/impl/bootstrap/mpi"
	"goshmem/impl/diag"
)

// exchange is somebody else's way to pass a few bytes among a job's processes. It serves only to hand out a unique id:
// after that the job needs nothing from it, and cannot get in the way of its other users.
type exchange interface {
	Rank() int
	Size() int
	// Share is collective. It offers a value of at most maxShared bytes, and returns a way to read the others' values.
	Share(value []byte) (of func(rank int) ([]byte, error), err error)
}

const maxShared = 255

// JoinMPI makes a job of the processes of an MPI communicator, which all call it on a thread that may call MPI.
// The pointer is a C MPI_Comm*, or nil for MPI_COMM_WORLD. Rank and size come from the communicator.
func JoinMPI(communicator unsafe.Pointer, options Options) (Session, error) {
	group, err := mpi.Find().Communicator(communicator)
	if err != nil {
		return nil, err
	}
	return joinThrough(group, options)
}

func joinThrough(x exchange, options Options) (Session, error) {
	options.Rank, options.Size = x.Rank(), x.Size()
	if options.Size == 1 {
		return alone{}, nil
	}
	networkOf, err := x.Share(ownNetwork())
	if err != nil {
		return nil, err
	}
	var ids IDs
	defer ids.Close()
	var own []byte
	var failure error
	if options.Rank == 0 {
		own, failure = makeID(&ids, networkOf, options)
	}
	if failure != nil {
		own = encodeFailure(failure) // the launcher may end PE 0 before it has spoken, so all give the cause
	}
	idOf, err := x.Share(own)
	if err = errors.Join(failure, err); err != nil {
		return nil, err
	}
	id, err := idOf(0)
	if err != nil {
		return nil, err
	}
	if len(id) > 0 && !bytes.HasPrefix(id, []byte(idFormat)) {
		return nil, diag.Code(id[0]).Errorf("on PE 0, %s", id[1:])
	}
	return ids.JoinByID(id, options)
}

// encodeFailure makes what PE 0 shares in place of an id. Package agree would have every PE read every other's value,
// which is a request each under PMI, and its failures do not fit in maxShared.
func encodeFailure(failure error) []byte {
	encoded := fmt.Append([]byte{byte(diag.CodeOf(failure))}, failure)
	return encoded[:min(len(encoded), maxShared)]
}

// makeID opens a port only if some PE is on another host.
func makeID(ids *IDs, networkOf func(rank int) ([]byte, error), options Options) ([]byte, error) {
	if err := makeRoom(options.Size); err != nil {
		return nil, err
	}
	own := ownNetwork()
	for rank := 1; rank < options.Size; rank++ {
		network, err := networkOf(rank)
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(network, own) {
			return ids.NewUniqueID(options.Settings.Launch)
		}
	}
	return ids.newLocalID()
}
