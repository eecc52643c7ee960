package lifecycle

import (
	"slices"
	"strings"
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
	for ways, needsRoot := range map[string]bool{
		"hidden": false, "descriptors": false, "soft-limit": false, "hidden descriptors": false, "hidden soft-limit": false,
		"locked": true, "user": true, "root": true, "network root user descriptors": true,
	} {
		harness.Parallel(t, "confined by "+ways, func(t *testing.T) {
			if needsRoot && (harness.Command{Args: []string{harness.Need(t, "unshare", "util-linux"), "-nS", "60000", "true"}}).Run(t).Status != 0 {
				harness.Skip(t, "the right to change users and namespaces")
			}
			env := append([]string{"EMPTY=" + t.TempDir()}, smallSubgroups...)
			job := harness.Job(t, 6, env, slices.Concat([]string{program, "confined"}, strings.Fields(ways))...)
			assert.Equal(t, harness.Result{Stdout: "6 PEs\n"}, job.Run(t))
		})
	}
	for fault, message := range map[string]string{
		"descriptors": "shmem_long_g: PE 0: cannot open the memory of PE 3: too many open files. Raise ulimit -n",
		"ended":       "PE 3",
		"stopped":     "it has not answered within SHMEM_TIMEOUT). Look whether that PE is stopped",
	} {
		harness.Parallel(t, fault, func(t *testing.T) {
			env := smallSubgroups
			if fault == "stopped" { // the others must end without a time-out
				env = append([]string{"SHMEM_TIMEOUT=1"}, env...)
			}
			result := harness.Job(t, 4, env, program, fault).Run(t)
			assert.Equal(t, "4 PEs\n", result.Stdout)
			assert.Contains(t, result.Stderr, message)
			assert.Equal(t, 1, result.Status, result)
		})
	}
}
