package shm

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAMappingIsCutToWhatMayBeLocked(t *testing.T) {
	page := uint64(unix.Getpagesize())
	size := 37*page + 5
	mapUnder := func(limit uint64) (pieces int, mapped uint64, err error) {
		err = inLockablePieces(size, func(offset, length uint64) error {
			require.Equal(t, mapped, offset)
			require.Zero(t, offset%page)
			if length > limit {
				return unix.EAGAIN
			}
			pieces++
			mapped += length
			return nil
		})
		return pieces, mapped, err
	}
	for limit, wanted := range map[uint64]int{size: 1, size - 1: 2, 3 * page: 13, page: 38} {
		pieces, mapped, err := mapUnder(limit)
		require.NoError(t, err)
		require.Equal(t, size, mapped)
		require.Equal(t, wanted, pieces, "under %d bytes", limit)
	}
	_, _, err := mapUnder(0)
	require.ErrorIs(t, err, unix.EAGAIN)
}
