package guest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func TestChoicesForGlobals(t *testing.T) {
	t.Parallel()
	program := harness.Compile(t, "testdata/globals.c")
	for _, choice := range []string{"private", " Private "} {
		passSilently(t, program, 3, []string{"SHMEM_GLOBALS=" + choice}, "through_their_owner")
	}
	passSilently(t, program, 3, []string{"SHMEM_GLOBALS=none"}, "not_symmetric")
	passSilently(t, program, 3, nil, "set_too_late")
	for limit, name := range map[string]string{"ulimit -v 1300000": "scarce_addresses mapped", "ulimit -v 700000": "scarce_addresses served"} {
		harness.Parallel(t, name, func(t *testing.T) {
			require.Empty(t, requirePass(t, inShell(limit, job(t, program, 4, nil, name).Args...), 4))
		})
	}
	for choice, message := range map[string]string{
		"none":   `^shmem_long_g: PE 1: source is 0x\w+, a global variable, which is not symmetric with SHMEM_GLOBALS=none\. [^\n]*\n$`,
		"public": `^[^\n]*SHMEM_GLOBALS[^\n]*public[^\n]*shared[^\n]*\n$`,
	} {
		harness.Parallel(t, "get with "+choice, func(t *testing.T) {
			result := job(t, program, 3, []string{"SHMEM_GLOBALS=" + choice}, "get").Run(t)
			require.Regexp(t, message, result.Stderr)
			require.NotZero(t, result.Status)
		})
	}
}
