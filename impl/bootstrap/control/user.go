package control

import (
	"errors"
	"syscall"

	"goshmem/impl/system"
)

// CheckUser is system.CheckUser for a connection.
func CheckUser(conn syscall.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(descriptor uintptr) { failure = system.CheckUser(int(descriptor)) })
	return errors.Join(err, failure)
}
