package bootstrap

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"goshmem/impl/bootstrap/mpi"
	"goshmem/impl/diag"
)

// exchange is somebody else's way to pass a few bytes among a job's processes. It serves to hand out a unique id.
type exchange interface {
	Rank() int
	Size() int
	// Share is collective. It offers a value of at most maxShared bytes, and returns a way to read the others' values.
	// A nil value cannot be read.
	Share(value []byte) (of func(rank int) ([]byte, error), err error)
}

// placedExchange is one whose launcher tells where the processes are. All get the same answer.
type placedExchange interface{ SpansHosts() bool }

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
	needsPort, err := compareNetworks(x)
	if err != nil {
		return nil, err
	}
	var ids IDs
	defer ids.Close()
	var own []byte
	var failure error
	if options.Rank == 0 {
		own, failure = makeID(&ids, needsPort, options)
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

// compareNetworks is collective. It returns a way for PE 0 to find out whether some PE is on another host, or in
// another network namespace. The PEs share their networks' names only if the launcher has not settled that.
func compareNetworks(x exchange) (differ func() (bool, error), err error) {
	if placed, ok := x.(placedExchange); ok && placed.SpansHosts() {
		return func() (bool, error) { return true, nil }, nil
	}
	own := ownNetwork()
	networkOf, err := x.Share(own)
	return func() (bool, error) {
		for rank := 1; rank < x.Size(); rank++ {
			network, err := networkOf(rank)
			if err != nil || !bytes.Equal(network, own) {
				return true, err
			}
		}
		return false, nil
	}, err
}

// makeID opens a port only if some PE needs one.
func makeID(ids *IDs, needsPort func() (bool, error), options Options) ([]byte, error) {
	if err := makeRoom(options.Size); err != nil {
		return nil, err
	}
	needed, err := needsPort()
	switch {
	case err != nil:
		return nil, err
	case needed:
		return ids.NewUniqueID(options.Settings.Launch)
	}
	return ids.newLocalID()
}
