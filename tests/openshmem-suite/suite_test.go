package suite

import (
	"os"
	"slices"
	"testing"

	"goshmem/tests/harness"
)

var (
	typedPrograms      = []string{"rma", "atomics", "waits", "exchanges", "reductions"}
	collectivePrograms = []string{"exchanges", "reductions", "barriers", "teams", "threads", "any_buffer", "small_collectives"}
	anyMemoryPrograms  = slices.Concat(typedPrograms, []string{"ordering", "contention", "locks", "barriers", "messages", "any_buffer"})
	allPrograms        = slices.Concat(anyMemoryPrograms, []string{"setup", "start_pes", "unique_id", "memory", "teams", "contexts", "threads", "profiling", "small_collectives"})
)

func TestMain(m *testing.M) { os.Exit(Main(m.Run)) }

func (c Configuration) run(t *testing.T, program string, d dialect) harness.Result {
	t.Helper()
	return c.job(t, program, d).Run(t)
}

func (c Configuration) pass(t *testing.T, program string, d dialect) {
	t.Helper()
	c.RequirePassed(t, program, c.run(t, program, d))
}

func (c Configuration) passAll(t *testing.T, name string, programs []string, d dialect) {
	for _, program := range programs {
		t.Run(name+"/"+program, func(t *testing.T) {
			t.Parallel()
			c.pass(t, program, d)
		})
	}
}

func TestCore(t *testing.T) {
	Configuration{PEs: 1, Memory: "globals,heap"}.passAll(t, "1", allPrograms, typed)
	Configuration{PEs: 2}.passAll(t, "2", allPrograms, typed)
	Configuration{PEs: 3, Memory: "globals"}.passAll(t, "3", allPrograms, typed)
	Configuration{PEs: 8, Memory: "heap,globals"}.passAll(t, "8", allPrograms, typed)
}

func TestGenericsAndOverloads(t *testing.T) {
	for _, d := range []dialect{generics, overloads} {
		Configuration{PEs: 3}.passAll(t, d.name, typedPrograms, d)
	}
}

func TestTCP(t *testing.T) {
	Configuration{PEs: 3, Shared: 1, Memory: "heap,globals", Env: []string{"SHMEM_TRANSPORT=tcp"}}.passAll(t, "3", allPrograms, typed)
}

func TestUCX(t *testing.T) {
	harness.NeedUCX(t)
	Configuration{PEs: 3, Shared: 1, Memory: "globals,heap", Env: []string{"SHMEM_TRANSPORT=ucx"}}.passAll(t, "3", allPrograms, typed)
}

func TestTwoHosts(t *testing.T) {
	Configuration{PEs: 6, Shared: 3, Memory: "heap,globals", Flags: []string{"--simulate-hosts", "2"}}.passAll(t, "6", allPrograms, typed)
}

func TestCollectiveAlgorithms(t *testing.T) {
	for setting, pes := range map[string]int{"ALGORITHM=inline": 3, "ALGORITHM=direct": 4, "CELL=1": 5, "CELL=2": 7} {
		Configuration{PEs: pes, Env: []string{"SHMEM_COLLECTIVE_" + setting}}.passAll(t, setting, collectivePrograms, typed)
	}
}

func TestCheckingMode(t *testing.T) {
	Configuration{PEs: 3, Memory: "heap,globals", Flags: []string{"--check"}}.passAll(t, "3", allPrograms, typed)
}

func TestEmulatedDeviceHeap(t *testing.T) {
	Configuration{PEs: 3, Memory: "device", Flags: []string{"--emulate-npu"}}.passAll(t, "3", anyMemoryPrograms, typed)
	Configuration{PEs: 2, Shared: 1, Memory: "device", Env: []string{"SHMEM_TRANSPORT=tcp"}, Flags: []string{"--emulate-npu"}, Warning: harness.UnmappedNPUs}.
		passAll(t, "tcp", []string{"rma", "exchanges", "ordering"}, typed)
}
