package lifecycle

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

func TestNeighboursAreMappedAtFirstUse(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/deferred.c", "-pthread")
	smallSubgroups := []string{"SHMEM_COLLECTIVE_CELL=2"}
	harness.Parallel(t, "from any thread", func(t *testing.T) {
		assert.Equal(t, harness.Result{Stdout: "12 PEs\n"}, harness.Job(t, 12, smallSubgroups, program).Run(t))
	})
	for fault, message := range map[string]string{
		"descriptors": "shmem_long_g: PE 0: cannot open the memory of PE 3: too many open files. Raise ulimit -n",
		"ended":       "PE 3",
	} {
		harness.Parallel(t, fault, func(t *testing.T) {
			result := harness.Job(t, 4, smallSubgroups, program, fault).Run(t)
			assert.Equal(t, "4 PEs\n", result.Stdout)
			assert.Contains(t, result.Stderr, message)
			assert.Equal(t, 1, result.Status, result)
		})
	}
}
