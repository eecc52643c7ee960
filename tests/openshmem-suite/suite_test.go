// Package suite runs the conformance programs on every route. docs/conformance.md describes it.
package suite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

var (
	typedPrograms      = []string{"rma", "atomics", "waits", "exchanges", "reductions"}
	collectivePrograms = []string{"exchanges", "reductions", "barriers", "teams", "threads", "any_buffer"}
	anyMemoryPrograms  = slices.Concat(typedPrograms, []string{"ordering", "contention", "locks", "barriers", "messages", "any_buffer"})
	allPrograms        = slices.Concat(anyMemoryPrograms, []string{"setup", "start_pes", "unique_id", "memory", "teams", "contexts", "threads", "profiling"})
)

// complaints is what a program's job must print on stderr. The others must print nothing.
var complaints = map[string]string{"memory": `^shmem_malloc: [^\n]+\n`}

// configuration is a way to run a job.
type configuration struct {
	pes    int
	shared int    // how many PEs in a row map each other; all if zero
	memory string // the kinds that allocations cycle through; the heap if empty
	env    []string
	flags  []string // of shmemrun
}

func (c configuration) run(t *testing.T, program string, d dialect) harness.Result {
	t.Helper()
	executable := build(t, program, d, strings.Contains(c.memory, "device"))
	env := append([]string{"SHMEM_UID_SOCK_IFNAME=lo", "SHARED_PES=" + strconv.Itoa(cmp.Or(c.shared, c.pes))}, c.env...)
	arguments := slices.Concat([]string{"--timeout", "100"}, c.flags, strings.Fields(*harness.Runner), []string{executable, strconv.Itoa(c.pes), cmp.Or(c.memory, "heap")})
	return harness.Job(t, c.pes, env, arguments...).Run(t)
}

// verdicts is the lines that a job's PEs print if they pass.
func (c configuration) verdicts() (lines []string) {
	for pe := range c.pes {
		lines = append(lines, fmt.Sprintf("PE %d of %d passed\n", pe, c.pes))
	}
	return lines
}

func (c configuration) pass(t *testing.T, program string, d dialect) {
	t.Helper()
	result := c.run(t, program, d).RequireSuccess(t)
	require.ElementsMatch(t, c.verdicts(), slices.Collect(strings.Lines(result.Stdout)))
	require.Regexp(t, cmp.Or(complaints[program], "^$"), result.Stderr)
}

func (c configuration) passAll(t *testing.T, name string, programs []string, d dialect) {
	for _, program := range programs {
		t.Run(name+"/"+program, func(t *testing.T) {
			t.Parallel()
			c.pass(t, program, d)
		})
	}
}

func TestCore(t *testing.T) {
	configuration{pes: 1, memory: "globals,heap"}.passAll(t, "1", allPrograms, typed)
	configuration{pes: 2}.passAll(t, "2", allPrograms, typed)
	configuration{pes: 3, memory: "globals"}.passAll(t, "3", allPrograms, typed)
	configuration{pes: 8, memory: "heap,globals"}.passAll(t, "8", allPrograms, typed)
}

func TestGenericsAndOverloads(t *testing.T) {
	for _, d := range []dialect{generics, overloads} {
		configuration{pes: 3}.passAll(t, d.name, typedPrograms, d)
	}
}

func TestTCP(t *testing.T) {
	configuration{pes: 3, shared: 1, memory: "heap,globals", env: []string{"SHMEM_TRANSPORT=tcp"}}.passAll(t, "3", allPrograms, typed)
}

func TestUCX(t *testing.T) {
	harness.NeedUCX(t)
	configuration{pes: 3, shared: 1, memory: "globals,heap", env: []string{"SHMEM_TRANSPORT=ucx"}}.passAll(t, "3", allPrograms, typed)
}

func TestTwoHosts(t *testing.T) {
	configuration{pes: 6, shared: 3, memory: "heap,globals", flags: []string{"--simulate-hosts", "2"}}.passAll(t, "6", allPrograms, typed)
}

func TestCollectiveAlgorithms(t *testing.T) {
	for setting, pes := range map[string]int{"ALGORITHM=inline": 3, "ALGORITHM=direct": 4, "CELL=1": 5, "CELL=2": 7} {
		configuration{pes: pes, env: []string{"SHMEM_COLLECTIVE_" + setting}}.passAll(t, setting, collectivePrograms, typed)
	}
}

func TestCheckingMode(t *testing.T) {
	configuration{pes: 3, memory: "heap,globals", flags: []string{"--check"}}.passAll(t, "3", allPrograms, typed)
}

func TestEmulatedDeviceHeap(t *testing.T) {
	configuration{pes: 3, memory: "device", flags: []string{"--emulate-npu"}}.passAll(t, "3", anyMemoryPrograms, typed)
	configuration{pes: 2, shared: 1, memory: "device", env: []string{"SHMEM_TRANSPORT=tcp"}, flags: []string{"--emulate-npu"}}.
		passAll(t, "tcp", []string{"rma", "exchanges", "ordering"}, typed)
}
