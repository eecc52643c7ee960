package ascend

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

func TestGraphs(t *testing.T) {
	t.Parallel()
	program := compile(t, "graphs.c", "-pthread")
	for sharing, warning := range map[string]string{"auto": "^$", "none": harness.UnmappedNPUs} {
		env := []string{"SHMEM_DEVICE_SHARING=" + sharing}
		t.Run("during a capture, "+sharing, func(t *testing.T) { assert.Regexp(t, warning, pass(t, 3, env, program, "beside").Stderr) })
		t.Run("replayed, "+sharing, func(t *testing.T) { assert.Regexp(t, warning, pass(t, 3, env, program, "replays").Stderr) })
	}

	const late = `aclshmemx_[\w*]+_on_stream: PE 1: a graph is replayed during or after `
	for mistake, message := range map[string]string{
		"replay after its team": late + `the destruction of its team. Synchronise.* graphs.c:\d+`,
		"replay after finalize": late + `the finalize of its instance. Synchronise`,
		"replay left waiting":   late + `the finalize of its instance. Synchronise`,
	} {
		t.Run(mistake, func(t *testing.T) {
			result := run(t, 2, nil, program, mistake)
			assert.Equal(t, 1, result.Status, "%s", result)
			assert.Regexp(t, message, result.Stderr)
			assert.Len(t, captures(`(?m)^(aclshmem)`, result.Stderr), 1, "one message for the job: %s", result)

			result = pass(t, 2, nil, program, mistake, "errors return")
			assert.Regexp(t, "returned: "+message, result.Stdout)
		})
	}
}
