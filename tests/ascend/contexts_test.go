package ascend

import (
	"testing"

	"goshmem/tests/harness"
)

func TestHundredsOfContexts(t *testing.T) {
	t.Parallel()
	program := compile(t, "contexts.c")
	pass(t, 8, nil, program)
	for _, limit := range []string{"-v 2000000", "-d 1000000", "-s 4000000; ulimit -v 16000000"} {
		harness.Parallel(t, limit, func(t *testing.T) {
			pass(t, 4, []string{"SHMEM_SYMMETRIC_SIZE=16m"}, "sh", "-c", "ulimit "+limit+`; exec "$0"`, program)
		})
	}
}
