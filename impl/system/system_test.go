package system

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestRoomComesOnTopOfOpenFiles(t *testing.T) {
	var original, now unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &original))
	t.Cleanup(func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &original)) })
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 200, Max: original.Max}))
	open := func(count int) {
		for range count {
			file, err := os.Open(os.DevNull)
			require.NoError(t, err)
			t.Cleanup(func() { file.Close() })
		}
	}

	require.NoError(t, AllowDescriptors(100))
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &now))
	require.EqualValues(t, 200, now.Cur, "a limit that suffices stays")

	open(150)
	require.NoError(t, AllowDescriptors(100))
	open(100)

	require.ErrorContains(t, AllowDescriptors(int(original.Max)), "Raise ulimit -Hn")
}

func TestAllowDescriptorsWhenNoneIsLeft(t *testing.T) {
	var original unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &original))
	defer func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &original)) }()
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: original.Max}))
	for descriptor, err := unix.Eventfd(0, 0); err == nil; descriptor, err = unix.Eventfd(0, 0) {
		defer unix.Close(descriptor)
	}
	require.NoError(t, AllowDescriptors(1))
	descriptor, err := unix.Eventfd(0, 0)
	require.NoError(t, err)
	unix.Close(descriptor)
}
