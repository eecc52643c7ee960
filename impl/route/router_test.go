package route

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/memory"
)

func TestPagesAreNotPinnedWhileTheyAreGivenBack(t *testing.T) {
	r, pinned := NewRouter(0, 1, nil), make(chan struct{})
	assert.True(t, r.UnlessPinned(memory.Heap, func() {
		go func() {
			r.Pin(memory.Heap)
			close(pinned)
		}()
		select {
		case <-pinned:
			t.Error("Pin has not waited")
		case <-time.After(20 * time.Millisecond):
		}
	}))
	<-pinned
	assert.False(t, r.UnlessPinned(memory.Heap, func() { t.Error("pinned pages were given back") }))
}
