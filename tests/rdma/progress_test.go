package rdma

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/rdma/guest"
)

func TestEveryRequestWakesASleepingTarget(t *testing.T) {
	withoutProbes := append([]string{"SHMEM_PEER_TIMEOUT=0"}, overUCX...) // a probe would make up for a lost wake-up
	result := guest.Job(t, 2, withoutProbes, compile(t, "sleeping_target")).Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Sends)
}
