package launch

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

// Errors return in an elastic job, and shmem_init has no result in which a program would see this one.
func TestASecondInitialisationEndsAnElasticJob(t *testing.T) {
	t.Parallel()
	r := harness.Job(t, 3, nil, "--elastic", compileJob(t), "cycles").Run(t)
	assert.NotZero(t, r.Status)
	assert.Regexp(t, `shmem_init: PE [012]: a process of an elastic job can initialise only once`, r.Stderr)
	assert.NotContains(t, r.Stderr, "failed: ")
}
