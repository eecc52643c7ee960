package pages

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
)

func TestOnlyGosMemoryBelongsToGo(t *testing.T) {
	for _, size := range []int{1, 9000, 5 << 20} {
		buffer := make([]byte, size)
		assert.True(t, BelongToGo(memory.Pointer(buffer)), size)
		assert.True(t, BelongToGo(unsafe.Pointer(&buffer[size-1])), size)
	}
	mapping, err := unix.MmapPtr(-1, 0, nil, 1, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	require.NoError(t, err)
	defer Unmap(memory.Bytes(mapping, 1))
	assert.False(t, BelongToGo(mapping))
}
