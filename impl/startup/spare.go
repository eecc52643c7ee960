package startup

import (
	"errors"

	"golang.org/x/sys/unix"
)

// spareDescriptor keeps a place in the table of a program that may use up the rest. The zero value keeps none.
type spareDescriptor struct {
	number int
	held   bool
}

func (s *spareDescriptor) take() {
	number, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	s.number, s.held = number, err == nil
}

func (s *spareDescriptor) release() {
	if s.held {
		unix.Close(s.number)
	}
	s.held = false
}

// makeRoomFor runs work that opens one descriptor and closes it again. While that finds no room, it gets the spare one's
// place, and then all that the hard limit allows.
func (s *spareDescriptor) makeRoomFor(work func() error) error {
	err := work()
	if !errors.Is(err, unix.EMFILE) {
		return err
	}
	s.release()
	defer s.take()
	if err = work(); !errors.Is(err, unix.EMFILE) {
		return err
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil || unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit.Max, Max: limit.Max}) != nil {
		return err
	}
	defer unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) //nolint:errcheck // lowering cannot fail
	return work()
}
