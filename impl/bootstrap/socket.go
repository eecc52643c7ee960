package bootstrap

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// socket is a borrowed descriptor. It is never closed and its flags stay as they are, since others may use it too.
type socket int

// inode tells one socket from another that has its number later. It is 0 if the descriptor is no socket.
func (s socket) inode() uint64 {
	var stat unix.Stat_t
	if unix.Fstat(int(s), &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0
	}
	return stat.Ino
}

func (s socket) Read(buffer []byte) (int, error) {
	n, err := s.retry(unix.POLLIN, func() (int, error) { return unix.Read(int(s), buffer) })
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (s socket) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = s.retry(unix.POLLOUT, func() (int, error) {
			return unix.SendmsgN(int(s), data[written:], nil, nil, unix.MSG_NOSIGNAL)
		})
		written += n
	}
	return written, err
}

func (s socket) retry(event int16, call func() (int, error)) (int, error) {
	for {
		n, err := call()
		if errors.Is(err, unix.EAGAIN) {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s), Events: event}}, -1) // the next call reports any fault
		} else if !errors.Is(err, unix.EINTR) {
			return max(n, 0), err
		}
	}
}
