package suite

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"goshmem/tests/harness"
	"goshmem/tests/harness/seeded"
)

var modelSteps = flag.Int("model.steps", 4000, "length of each random program")

// The seed and the number of PEs determine the program, so a failure can be tried on another route.
func TestModel(t *testing.T) {
	tcp, ucx := []string{"SHMEM_TRANSPORT=tcp"}, []string{"SHMEM_TRANSPORT=ucx"}
	twoHosts, emulated := []string{"--simulate-hosts", "2"}, []string{"--emulate-npu"}
	for name, c := range map[string]Configuration{
		"1":           {PEs: 1, Memory: "globals,heap"},
		"2":           {PEs: 2},
		"3":           {PEs: 3, Memory: "globals"},
		"8":           {PEs: 8, Memory: "heap,globals"},
		"tcp":         {PEs: 3, Memory: "heap,globals", Env: tcp},
		"ucx":         {PEs: 3, Memory: "globals,heap", Env: ucx},
		"two hosts":   {PEs: 6, Memory: "heap,globals", Flags: twoHosts},
		"inline":      {PEs: 3, Env: []string{"SHMEM_COLLECTIVE_ALGORITHM=inline"}},
		"direct":      {PEs: 4, Env: []string{"SHMEM_COLLECTIVE_ALGORITHM=direct"}},
		"cell 1":      {PEs: 5, Env: []string{"SHMEM_COLLECTIVE_CELL=1"}},
		"cell 2":      {PEs: 7, Env: []string{"SHMEM_COLLECTIVE_CELL=2"}},
		"checking":    {PEs: 3, Memory: "heap,globals", Flags: []string{"--check"}},
		"device":      {PEs: 3, Memory: "device", Flags: emulated},
		"device, tcp": {PEs: 2, Memory: "device", Env: tcp, Flags: emulated, Warning: harness.UnmappedNPUs},
	} {
		harness.Parallel(t, name, func(t *testing.T) {
			if strings.Contains(name, "ucx") {
				harness.NeedUCX(t)
			}
			seed := seeded.Seed()
			t.Logf("repeat with -run '%s$' -rapid.seed=%d -model.steps=%d", t.Name(), seed, *modelSteps)
			c.Env = append([]string{fmt.Sprint("MODEL_SEED=", seed), fmt.Sprint("MODEL_STEPS=", *modelSteps)}, c.Env...)
			c.pass(t, "model", typed)
		})
	}
}
