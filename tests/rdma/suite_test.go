package rdma

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
	"goshmem/tests/harness/seeded"
	suite "goshmem/tests/openshmem-suite"
	"goshmem/tests/rdma/guest"
)

// withLargePuts lists the programs whose traffic has to include RDMA writes.
var withLargePuts = []string{"rma", "ordering", "model"}

// passOnVerbs runs programs of the conformance suite. Each compiles while another has the guest.
func passOnVerbs(t *testing.T, c suite.Configuration, programs ...string) {
	for _, program := range programs {
		harness.Parallel(t, program, func(t *testing.T) {
			job := c.Job(t, program)
			result := guest.Command{Args: job.Args, Env: job.Env}.Run(t)
			c.RequirePassed(t, program, result.Result)
			assert.Positive(t, result.Traffic.Sends)
			if slices.Contains(withLargePuts, program) {
				assert.Positive(t, result.Traffic.Writes)
				assert.Positive(t, result.Traffic.Reads)
			}
		})
	}
}

func TestSuite(t *testing.T) {
	passOnVerbs(t, suite.Configuration{PEs: 2, Shared: 1, Memory: "globals,heap", Env: overUCX},
		"rma", "atomics", "waits", "exchanges", "reductions", "ordering", "contention", "locks", "barriers", "messages", "any_buffer",
		"setup", "memory", "teams", "contexts", "threads")
}

func TestModel(t *testing.T) {
	env := []string{fmt.Sprint("MODEL_SEED=", seeded.Seed()), "MODEL_STEPS=4000"}
	passOnVerbs(t, suite.Configuration{PEs: 3, Memory: "heap,globals", Env: append(env, overUCX...)}, "model")
}
