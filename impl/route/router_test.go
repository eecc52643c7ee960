package route

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/impl/memory"
	"goshmem/impl/transport"
	"goshmem/impl/transport/transporttest"
)

// registrar is a network whose peers give up their keys, or do not.
type registrar struct {
	transport.Transport
	answers bool
}

func (r registrar) WhileUnregistered(_ memory.Address, _ uint64, release func()) bool {
	if r.answers {
		release()
	}
	return r.answers
}

func TestPagesStayWhileTheNetworkHoldsThem(t *testing.T) {
	for _, answers := range []bool{false, true} {
		r, released := NewRouter(0, 1, nil), false
		r.network.Store(new(transport.Transport(registrar{answers: answers})))
		assert.Equal(t, answers, r.ReleasePages(transporttest.Heap(0), 0, func() { released = true }))
		assert.Equal(t, answers, released)
	}
}
