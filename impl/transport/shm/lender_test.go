package shm

import (
	"crypto/rand"
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var errImpatient = errors.New("no answer")

func patient() error   { return nil }
func impatient() error { return errImpatient }

func newLender(t *testing.T, secret string, rank int, files ...Handle) *Lender {
	l, err := Lend([]byte(secret), rank, files...)
	require.NoError(t, err)
	t.Cleanup(l.Close)
	return l
}

func requireBorrows(t *testing.T, l *Lender, owner int, file Handle) {
	descriptor, err := l.Borrow(owner, file, patient)
	require.NoError(t, err)
	defer unix.Close(descriptor)
	require.Equal(t, file.Identity(), Offer(descriptor).Identity())
}

func TestALenderAnswersOnlyProofsForItsOwnFiles(t *testing.T) {
	secret, offered, last := rand.Text(), newFile(t), newFile(t)
	owner := newLender(t, secret, 0, offered, last, Handle{})
	conn, err := net.DialUnix("unixgram", &net.UnixAddr{Name: "@" + rand.Text()}, &net.UnixAddr{Name: owner.nameOf(0)})
	require.NoError(t, err)
	defer conn.Close()
	stranger := &Lender{secret: []byte("guess")}
	for _, request := range [][]byte{
		{}, make([]byte, 5000),
		stranger.prove("request", 0, offered.Identity()),
		owner.prove("request", 1, offered.Identity()),
		owner.prove("answer", 0, offered.Identity()),
		owner.prove("request", 0, newFile(t).Identity()),
		owner.prove("request", 0, Identity{}),
		owner.prove("request", 0, last.Identity()),
	} {
		_, err := conn.Write(request)
		require.NoError(t, err)
	}
	first := make([]byte, 100)
	n, err := conn.Read(first)
	require.NoError(t, err)
	require.Equal(t, owner.prove("answer", 0, last.Identity()), first[:n])
	requireBorrows(t, newLender(t, secret, 1), 0, offered)
}

func TestBorrowingFromAPEThatHasEnded(t *testing.T) {
	secret, file := rand.Text(), newFile(t)
	borrower := newLender(t, secret, 1)
	_, err := borrower.Borrow(0, file, patient)
	require.ErrorIs(t, err, unix.ECONNREFUSED)

	successor, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: borrower.nameOf(0)})
	require.NoError(t, err)
	defer successor.Close()
	go func() {
		request := make([]byte, 100)
		if n, from, err := successor.ReadFromUnix(request); err == nil {
			_, _, _ = successor.WriteMsgUnix(request[:n], unix.UnixRights(file.Descriptor), from)
		}
	}()
	_, err = borrower.Borrow(0, file, impatient)
	require.ErrorIs(t, err, errImpatient, "an answer without the proof is none")

	newLender(t, secret, 2, file)
	requireBorrows(t, borrower, 2, file)
}

func TestABorrowedDescriptorThatLeadsToAnotherFileIsRefused(t *testing.T) {
	secret, file := rand.Text(), newFile(t)
	file.Descriptor = newFile(t).Descriptor
	newLender(t, secret, 0, file)
	_, err := newLender(t, secret, 1).Borrow(0, file, patient)
	require.ErrorContains(t, err, "has closed the file")
}
