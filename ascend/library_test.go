package ascend

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

func TestThroughTheLibrary(t *testing.T) {
	program := harness.Compile(t, "testdata/library.c", "--emulate-npu")
	for setting, peers := range map[string]string{"SHMEM_TRANSPORT=auto": "mapped", "SHMEM_DEVICE_SHARING=ipc": "mapped", "SHMEM_TRANSPORT=tcp": "apart"} {
		result := harness.Job(t, 3, []string{setting, "ACLEMU_ALLOW=fixed-address"}, "--emulate-npu", program, peers).Run(t).RequireSuccess(t)
		assert.ElementsMatch(t, []string{"PE 0 of 3 passed\n", "PE 1 of 3 passed\n", "PE 2 of 3 passed\n"}, slices.Collect(strings.Lines(result.Stdout)), setting)
	}
}
