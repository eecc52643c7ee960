package ascend

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHeapMistakesLeaveTheJobRunning(t *testing.T) {
	t.Parallel()
	expected := map[string][]string{
		"unequal sizes":             {`aclshmem_malloc: sizes differ: PE 1 asked for 2048 bytes, PEs 0,2.* 4096 bytes\. Every PE must.* heap_mistakes.c:\d+`},
		"unequal counts":            {`aclshmem_calloc: sizes differ: PE 0 asked for 8 bytes`},
		"too much on one PE":        {`aclshmem_calloc: sizes differ: PE 1 asked for 18446744073709551615 bytes`},
		"unequal alignments":        {`aclshmem_align: alignments differ: PE 1 passed 128`},
		"bad alignment":             {`aclshmem_align: PE 0: the alignment 24 is not a power of two`},
		"bad alignment on one PE":   {`aclshmem_align: PE 1: the alignment 24 is not a power of two`},
		"unequal heaps":             {`aclshmemx_malloc: heaps differ: PE 1 passed`},
		"bad heap on one PE":        {`aclshmemx_malloc: PE 2: 7 is not a kind of heap`},
		"double free":               {`aclshmem_free: PE 0: 0x.*freed already.* Free each block once\. Called at .*heap_mistakes.c:\d+`},
		"double free on one PE":     {`aclshmem_free: PE 1: .*freed already`},
		"inner free":                {`aclshmemx_free: PE 0: 0x\w+ is 4 bytes into a block of 65536\. Pass the pointer`},
		"inner free on one PE":      {`aclshmem_free: PE 2: .*4 bytes into a block`},
		"foreign pointer on one PE": {`aclshmem_free: PE 0: .*not in a symmetric heap`},
		"unequal blocks":            {`aclshmem_free: pointers differ: PE 1 passed`},
		"none":                      {},
		"free after finalize":       {`aclshmem_free: .*after aclshmem_finalize`},
	}
	program := compile(t, "heap_mistakes.c")
	for name, job := range map[string]struct {
		pes int
		env []string
	}{
		"one host":          {3, nil},
		"the checking mode": {3, []string{"SHMEM_CHECK=1"}},
		"subgroups":         {5, []string{"SHMEM_COLLECTIVE_CELL=2"}},
		"the network":       {5, []string{"SHMEM_TRANSPORT=tcp"}},
	} {
		t.Run(name, func(t *testing.T) {
			// One stream for all PEs keeps their lines in order.
			log := filepath.Join(t.TempDir(), "stderr")
			pass(t, job.pes, job.env, "sh", "-c", `exec "$0" 2>>"$1"`, program, log)
			output, err := os.ReadFile(log)
			require.NoError(t, err)
			sections := strings.Split(string(output), "== ")[1:]
			require.Len(t, sections, len(expected), "%s", output)
			for _, section := range sections {
				mistake, messages, _ := strings.Cut(section, "\n")
				require.Contains(t, expected, mistake)
				pattern := ""
				for _, message := range expected[mistake] {
					pattern += message + `.*\n`
				}
				assert.Regexp(t, "^"+pattern+"$", messages, mistake)
			}
		})
	}
}
