package bootstrap

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"goshmem/impl/bootstrap/mpi"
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
	var (
		ids     IDs
		id      []byte
		failure error
	)
	defer ids.Close()
	if options.Rank == 0 {
		if id, failure = invite(&ids, networkOf, options); failure != nil {
			// The launcher may end PE 0 before it has spoken, so all give the cause.
			id = fmt.Appendf(nil, "%v", failure)
			id = id[:min(len(id), maxShared)]
		}
	}
	idOf, err := x.Share(id)
	if err = errors.Join(failure, err); err != nil {
		return nil, err
	}
	if id, err = idOf(0); err != nil {
		return nil, err
	} else if !bytes.HasPrefix(id, []byte(idFormat)) {
		return nil, fmt.Errorf("on PE 0, %s", id)
	}
	return ids.JoinByID(id, options)
}

// invite opens a port only if some PE is on another host.
func invite(ids *IDs, networkOf func(rank int) ([]byte, error), options Options) ([]byte, error) {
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
