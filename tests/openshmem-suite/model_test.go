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
	for name, c := range map[string]configuration{
		"1":           {pes: 1, memory: "globals,heap"},
		"2":           {pes: 2},
		"3":           {pes: 3, memory: "globals"},
		"8":           {pes: 8, memory: "heap,globals"},
		"tcp":         {pes: 3, memory: "heap,globals", env: tcp},
		"ucx":         {pes: 3, memory: "globals,heap", env: ucx},
		"two hosts":   {pes: 6, memory: "heap,globals", flags: twoHosts},
		"inline":      {pes: 3, env: []string{"SHMEM_COLLECTIVE_ALGORITHM=inline"}},
		"direct":      {pes: 4, env: []string{"SHMEM_COLLECTIVE_ALGORITHM=direct"}},
		"cell 1":      {pes: 5, env: []string{"SHMEM_COLLECTIVE_CELL=1"}},
		"cell 2":      {pes: 7, env: []string{"SHMEM_COLLECTIVE_CELL=2"}},
		"checking":    {pes: 3, memory: "heap,globals", flags: []string{"--check"}},
		"device":      {pes: 3, memory: "device", flags: emulated},
		"device, tcp": {pes: 2, memory: "device", env: tcp, flags: emulated},
	} {
		harness.Parallel(t, name, func(t *testing.T) {
			if strings.Contains(name, "ucx") {
				harness.NeedUCX(t)
			}
			seed := seeded.Seed()
			t.Logf("repeat with -run '%s$' -rapid.seed=%d -model.steps=%d", t.Name(), seed, *modelSteps)
			c.env = append([]string{fmt.Sprint("MODEL_SEED=", seed), fmt.Sprint("MODEL_STEPS=", *modelSteps)}, c.env...)
			c.pass(t, "model", typed)
		})
	}
}
