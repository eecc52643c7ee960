// Package rdma runs jobs over UCX on verbs, on a Soft-RoCE device. docs/transports.md describes it.
package rdma

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
	suite "goshmem/tests/openshmem-suite"
	"goshmem/tests/rdma/guest"
)

func TestMain(m *testing.M) {
	os.Exit(guest.Main(func() int { return suite.Main(m.Run) }))
}

var overUCX = []string{"SHMEM_TRANSPORT=ucx"}

func compile(t *testing.T, name string, flags ...string) string {
	t.Helper()
	return harness.Compile(t, "testdata/"+name+".c", append(flags, "-O2")...)
}

// assertPassed checks that the job had so many PEs, and that each printed its verdict and nothing else.
func assertPassed(t *testing.T, result guest.Result, pes int) {
	t.Helper()
	var verdicts []string
	for pe := range pes {
		verdicts = append(verdicts, fmt.Sprintf("PE %d of %d passed\n", pe, pes))
	}
	result.RequireSuccess(t)
	assert.ElementsMatch(t, verdicts, slices.Collect(strings.Lines(result.Stdout)))
}

func TestRing(t *testing.T) {
	result := guest.Job(t, 2, overUCX, compile(t, "ring")).Run(t)
	assertPassed(t, result, 2)
	assert.Empty(t, result.Stderr)
	assert.Positive(t, result.Traffic.Sends)
	assert.Positive(t, result.Traffic.Writes)
	assert.Positive(t, result.Traffic.Reads)
}

func TestTheGuestEnforcesTheLockLimit(t *testing.T) {
	lock := guest.Command{Args: []string{"sh", "-c", "ulimit -l; grep CapEff /proc/self/status"}}
	const onlyFileAccess = "CapEff:\t0000000000000002\n"
	assert.Equal(t, "unlimited\n"+onlyFileAccess, lock.Run(t).Stdout)
	assert.Equal(t, "8192\n"+onlyFileAccess, lock.WithLockLimit(8192).Run(t).Stdout)
}
