package bootstrap

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/pmi"
)

// startPMIProxy lets MPI_Init follow shmem_init where the PMI server, like Slurm's, takes only one greeting. It puts a
// socket in the connection's place that answers the second greeting and passes all else on, and returns the real one.
func startPMIProxy(wire socket) (socket, error) {
	server, err := unix.FcntlInt(uintptr(wire), unix.F_DUPFD_CLOEXEC, 0)
	var ends [2]int
	if err == nil {
		ends, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	}
	if err == nil {
		err = errors.Join(unix.Dup3(ends[1], int(wire), 0), unix.Close(ends[1]), unix.SetNonblock(ends[0], true))
	}
	if err != nil {
		return 0, fmt.Errorf("cannot share the launcher's socket with MPI: %w", err)
	}
	go func() {
		client := os.NewFile(uintptr(ends[0]), "PMI")
		defer client.Close()
		if pmi.AnswerGreeting(client) == nil {
			go io.Copy(client, socket(server))     //nolint:errcheck // either side sees a failure as its socket's end
			_, _ = io.Copy(socket(server), client) // as above
		}
	}()
	return socket(server), nil
}
