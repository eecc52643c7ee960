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

func (registrar) RegistrationUnit() uint64 { return 32 }

func TestOnlyWholeUnitsOfRegistrationStayReleased(t *testing.T) {
	r := NewRouter(0, 1, nil)
	part := func(offset, n uint64) []uint64 {
		start, size := r.StaysReleased(offset, n)
		return []uint64{start, size}
	}
	assert.Equal(t, []uint64{1, 100}, part(1, 100))
	r.network.Store(new(transport.Transport(registrar{})))
	assert.Equal(t, []uint64{32, 64}, part(1, 100))
	assert.Equal(t, []uint64{0, 64}, part(0, 64))
	assert.Equal(t, []uint64{64, 0}, part(33, 30))
}

func TestPagesStayWhileTheNetworkHoldsThem(t *testing.T) {
	for _, answers := range []bool{false, true} {
		r, released := NewRouter(0, 1, nil), false
		r.network.Store(new(transport.Transport(registrar{answers: answers})))
		assert.Equal(t, answers, r.ReleasePages(transporttest.Heap(0), 0, func() { released = true }))
		assert.Equal(t, answers, released)
	}
}
