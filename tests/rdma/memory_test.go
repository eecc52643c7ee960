package rdma

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
	"goshmem/tests/rdma/guest"
)

// runOneSided runs a job that has to pass in silence, with RDMA writes among its traffic.
func runOneSided(t *testing.T, pes int, env []string, command ...string) guest.Result {
	t.Helper()
	result := guest.Job(t, pes, env, command...).Run(t)
	assertPassed(t, result, pes)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Writes)
	return result
}

func TestBuffersThatCannotBeRegistered(t *testing.T) {
	runOneSided(t, 2, overUCX, compile(t, "unregistrable"))
}

func TestFreedHeapIsDeregisteredAndGivenBack(t *testing.T) {
	runOneSided(t, 2, overUCX, compile(t, "freed_heap"))
}

func TestAnotherLibrarysCacheHearsOfFreedPages(t *testing.T) {
	harness.Need(t, "/usr/include/ucp/api/ucp.h", "libucx-dev")
	withoutLoopback := []string{"UCX_TLS=rc_verbs,ud_verbs"}
	runOneSided(t, 2, withoutLoopback, compile(t, "other_cache", "-lucp"))
}

func TestOrderingAcrossTheTwoPaths(t *testing.T) {
	program := compile(t, "two_paths")
	runOneSided(t, 3, overUCX, program)

	const oneSidedRounds = 11 // the first asks for the key
	result := runOneSided(t, 2, overUCX, program, "puts")
	assert.GreaterOrEqual(t, result.Traffic.Reads, oneSidedRounds, "a read confirms each round's put")
}
