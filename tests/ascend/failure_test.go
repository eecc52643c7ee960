package ascend

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func TestMistakes(t *testing.T) {
	t.Parallel()
	program := compile(t, "mistakes.c")
	for mistake, message := range map[string]string{
		"put before init":                `aclshmem_putmem: .*called before aclshmemx_init_attr.* mistakes.c:\d+`,
		"barrier before init":            `aclshmem_barrier_all: .*called before aclshmemx_init_attr`,
		"get after finalize":             `aclshmem_int32_g: .*after aclshmem_finalize`,
		"allocation left out":            `aclshmem_\w+: collective calls differ.*PE 1 called aclshmem_barrier_all`,
		"free left out":                  `aclshmem_\w+: collective calls differ.*PE 1 called aclshmem_barrier_all`,
		"NULL freed on one PE":           `aclshmem_\w+: collective calls differ.*PE 1 called aclshmem_malloc`,
		"double free on one PE alone":    `aclshmem_free: PE 1: .*freed already`,
		"unequal sizes in OpenSHMEM":     `shmem_malloc: sizes differ: PE 1 asked for 2048 bytes, PEs 0,2 .*4096`,
		"one PE allocates in OpenSHMEM":  `shmem_malloc: heaps differ: PE 1 passed`,
		"double free in OpenSHMEM":       `shmem_free: .*freed already`,
		"unequal splits":                 `aclshmem_team_split_strided: .*differ`,
		"barrier on a stream left out":   `aclshmemx_barrier_all_on_stream: PE [02]: deadlock: a PE is finalizing.*\n(.*\n)*  PE 1: in aclshmem_finalize`,
		"deadlock after work on streams": `aclshmem_barrier\w*: PE \d: deadlock`,
		"deadlock after a graph":         `aclshmem_barrier\w*: PE \d: deadlock`,
		"private device memory":          `aclshmem_putmem: PE 1: dest .*device memory but not a symmetric address`,
		"freed device memory":            `aclshmem_putmem: PE 1: .*has been released.* mistakes.c:\d+`,
		"failure on a stream":            `aclshmemx_putmem_on_stream: PE 1: .*aclrtMemcpyAsync failed.* mistakes.c:\d+`,
		"early return":                   `PE 1 exited without calling`,
		"early exit":                     `PE 1`,
		"bad PE":                         `aclshmem_int32_put: PE 1: target PE 3 is outside 0..2.* mistakes.c:\d+`,
		"not symmetric":                  `aclshmem_getmem: PE 1: source .*not a symmetric address`,
		"past the heap":                  `aclshmem_put64: PE 1: .*2147483648 bytes`,
		"misaligned signal":              `aclshmem_int32_put_signal: PE 1: sig_addr .*not aligned to 4 bytes`,
		"bad signal operation":           `aclshmemx_putmem_signal: PE 1: 9 is not a signal operation`,
		"bad comparison":                 `aclshmem_float_wait_until: PE 1: 17 is not a comparison`,
		"no result":                      `aclshmem_int32_test: PE 1: result is NULL`,
		"destroyed team":                 `aclshmem_barrier: PE 1: 1 is not a team`,
		"world destroyed":                `aclshmem_team_destroy: PE 1: ACLSHMEM_TEAM_WORLD is predefined`,
		"bad PE on a stream":             `aclshmemx_putmem_on_stream: PE 1: target PE -1 is outside 0..2.* mistakes.c:\d+`,
		"not symmetric on a stream":      `aclshmemx_signal_op_on_stream: PE 1: sig_addr .*not a symmetric address`,
		"bad comparison on a stream":     `aclshmemx_signal_wait_until_on_stream: PE 1: 17 is not a comparison`,
		"destroyed team on a stream":     `aclshmemx_barrier_on_stream: PE 1: 1 is not a team`,
		"endless wait on a stream":       `(?s)SHMEM_TIMEOUT.*PE 1.*aclshmemx_signal_wait_until_on_stream.*to be == 77; it is 0`,
		"stream left waiting":            `aclshmem_finalize: PE 1: calls on streams are still pending`,
	} {
		t.Run(mistake, func(t *testing.T) {
			env := map[string][]string{"endless wait on a stream": {"SHMEM_TIMEOUT=3"}, "stream left waiting": {"PATIENCE=1"},
				"deadlock after a graph": {"ACLEMU_RELEASE=9.0"}}[mistake]
			result := run(t, 3, env, program, mistake)
			assert.NotContains(t, []int{0, 99}, result.Status, "%s", result)
			assert.Regexp(t, message, result.Stderr)
			assert.LessOrEqual(t, len(captures(`(?m)^(aclshmem)`, result.Stderr)), 1, "one message for the job: %s", result)
		})
	}
	t.Run("a double free that the others never meet is told", func(t *testing.T) {
		result := run(t, 3, []string{"SHMEM_TIMEOUT=6"}, program, "double free before a signal")
		assert.Regexp(t, `^aclshmem_free: PE 1: .*freed already.* waits for the other PEs.* mistakes.c:\d+`, result.Stderr)
	})
	t.Run("no finalize on any PE is none", func(t *testing.T) { assert.Empty(t, pass(t, 3, nil, program, "no finalize").Stderr) })
}

func TestFailingEachCallOfTheRuntime(t *testing.T) {
	t.Parallel()
	header, err := os.ReadFile(harness.Built(t, "emulator/include/acl/acl.h"))
	require.NoError(t, err)
	names := captures(`(?m)^(?:aclError |const char \*)(\w+)\(`, string(header))
	program, env := compile(t, "failing.c"), []string{"ACLEMU_DELAY_US=0", "ACLEMU_ALLOW=fixed-address"}

	t.Run("gives a code and leaks nothing", func(t *testing.T) {
		result := pass(t, 2, env, append([]string{program, "setup"}, names...)...)
		outcomes := result.Stdout
		assert.Empty(t, result.Stderr, "the program has a logger")
		assert.NotContains(t, outcomes, "refused", "a failure with no reason")
		assert.Contains(t, outcomes, "failed aclrtGetSocName")
		// The last step hands the thread its context back, which fails by right when the device has been reset.
		assert.Equal(t, []string{"aclrtSetCurrentContext"}, captures(`silent (\w+)`, outcomes))
		assert.Equal(t, []string{"aclrtReserveMemAddress"}, slices.Compact(captures(`noted (\w+)`, outcomes)), "HOST_SIDE heaps try other addresses")
		assert.Greater(t, len(captures(`failed (.*)`, outcomes)), 50)
		assert.NotEmpty(t, captures(`warned (aclrtReserveMemAddress)`, outcomes), "host calls need no state for kernels")
	})

	t.Run("ends the job where there is no code", func(t *testing.T) {
		used := captures(`used (.*)`, pass(t, 2, env, append([]string{program, "transfers"}, names...)...).Stdout)
		require.Greater(t, len(used), 8)
		for _, line := range used {
			name, number, _ := strings.Cut(line, " ")
			calls, _ := strconv.Atoi(number)
			for nth := 1; nth <= min(calls, 3); nth++ { // polling makes their number vary
				result := run(t, 2, append(env, "SHMEM_LOG_LEVEL=info"), program, "transfers-with", fmt.Sprintf("%s:%d", name, nth))
				if name == "aclrtPointerGetAttributes" && result.Status == 0 && strings.Contains(result.Stdout, "survived") {
					assert.Regexp(t, "PE 1: .*taken for .* memory by its address, because "+name+" failed", requirePassed(t, 2, result).Stderr)
					continue
				}
				if result.Status == 0 && (strings.HasSuffix(name, "CurrentContext") || !strings.Contains(result.Stdout, "survived")) {
					requirePassed(t, 2, result) // the call did not come, or it was only to ask where a buffer lies
					continue
				}
				assert.Equal(t, 1, result.Status, "call %d of %s: %s", nth, name, result)
				assert.Regexp(t, "PE 1: .*"+name+" failed with code 507899", result.Stderr)
				if !strings.Contains(result.Stderr, "PE 0 sent") { // then no routine of PE 1 has a part in it
					assert.Regexp(t, `(?m)^aclshmemx?_[\w*]+: PE 1: .*`+name+" failed", result.Stderr)
				}
			}
		}
	})
}

func TestErrorsThatReturn(t *testing.T) {
	t.Parallel()
	assert.Empty(t, pass(t, 3, []string{"PATIENCE=3"}, compile(t, "returning.c")).Stderr)
}
