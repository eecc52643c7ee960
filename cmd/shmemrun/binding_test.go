package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// twoSockets has a NUMA node and an L3 cache in each, with two cores of two threads: 0 and 4, 1 and 5, and so on.
func twoSockets(t testing.TB) []core {
	system := t.TempDir()
	write := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(system+path), 0o700))
		require.NoError(t, os.WriteFile(system+path, []byte(text+"\n"), 0o600))
	}
	var allowed unix.CPUSet
	for cpu := range 8 {
		allowed.Set(cpu)
		folder, socket := fmt.Sprint("/cpu/cpu", cpu), cpu%4/2
		neighbours := []string{"0-1,4-5", "2-3,6-7"}[socket]
		write(fmt.Sprintf("/node/node%d/cpulist", socket), neighbours)
		write(folder+"/topology/physical_package_id", fmt.Sprint(socket))
		write(folder+"/topology/thread_siblings_list", fmt.Sprintf("%d,%d", cpu%4, cpu%4+4))
		write(folder+"/cache/index0/level", "3")
		write(folder+"/cache/index0/shared_cpu_list", neighbours)
	}
	return readCores(system, allowed)
}

// bound returns the CPUs of each PE of a job on one host.
func bound(cores []core, flags string) (string, error) {
	o, l, err := layOutWords(cores, flags+" program")
	if err != nil {
		return "", err
	}
	sets, err := o.policy.Binding.place(cores, len(l.hostOf))
	return strings.Join(mapSlice(sets, nameCPUs), " "), err
}

func TestBinding(t *testing.T) {
	cores := twoSockets(t)
	for flags, expected := range map[string]string{
		"":                      "0,4 1,5 2,6 3,7",
		"-np 1":                 "0-7",
		"-np 2":                 "0-1,4-5 2-3,6-7",
		"-np 3":                 "0,4 1,5 2-3,6-7",
		"-np 8":                 "0 4 1 5 2 6 3 7",
		"-np 2 --bind-to core":  "0,4 2,6",
		"-np 5 --bind-to core":  "0,4 0,4 1,5 2,6 3,7",
		"-np 1 --bind-to numa":  "0-1,4-5",
		"-np 3 --bind-to numa":  "0-1,4-5 0-1,4-5 2-3,6-7",
		"-np 2 --bind-to none":  "0-7 0-7",
		"--use-hwthread-cpus":   "0 4 1 5 2 6 3 7",
		"--cpu-set 1,3":         "1,5 3,7",
		"-np 2 --map-by node":   "0-1,4-5 2-3,6-7",
		"-np 3 --map-by core":   "0,4 1,5 2,6",
		"-np 3 --map-by Socket": "0-1,4-5 2-3,6-7 0-1,4-5",

		"-np 3 --bind-to socket":                                "0-1,4-5 2-3,6-7 0-1,4-5",
		"-np 2 --bind-to l3cache":                               "0-1,4-5 2-3,6-7",
		"-np 3 --bind-to hwthread":                              "0 4 1",
		"-np 3 --map-by core --bind-to socket":                  "0-1,4-5 0-1,4-5 2-3,6-7",
		"-np 4 --map-by socket --bind-to core":                  "0,4 2,6 1,5 3,7",
		"-np 4 --map-by socket --bind-to core --rank-by core":   "0,4 1,5 2,6 3,7",
		"--map-by ppr:2:socket --bind-to core":                  "0,4 1,5 2,6 3,7",
		"--map-by ppr:2:socket --bind-to core --rank-by socket": "0,4 2,6 1,5 3,7",
		"--npersocket 1":                                        "0-1,4-5 2-3,6-7",
		"--map-by slot:PE=2":                                    "0-1,4-5 2-3,6-7",
		"--map-by ppr:1:socket:pe=1":                            "0,4 2,6",
		"--cpu-list 3,0 --bind-to cpu-list:ordered":             "3,7 0,4",

		"-n 3 -bind-to core:2":         "0-1,4-5 2-3,6-7 0-1,4-5",
		"-n 3 -bind-to rr":             "0 1 2",
		"-n 3 -bind-to user:0+2,5":     "0,2 5 0,2",
		"-n 2 -d 1 --cpu-bind depth":   "0,4 1,5",
		"-n4 -d2":                      "0,4 1,5 2,6 3,7",
		"-n 2 --cpu-bind list:1-2:7":   "1-2 7",
		"-n 2 --cpu-bind mask:0x3:c0":  "0-1 6-7",
		"-n 2 -cc 4-7 -d 2":            "4-5 6-7",
		"-n 2 -S 1 -cc numa_node":      "0-1,4-5 2-3,6-7",
		"-n 2 --cpu-bind verbose,none": "0-7 0-7",
	} {
		sets, err := bound(cores, flags)
		assert.NoError(t, err, flags)
		assert.Equal(t, expected, sets, flags)
	}
}

func TestBindingsThatCannotBeHonoured(t *testing.T) {
	cores := twoSockets(t)
	for flags, message := range map[string]string{
		"-np 3 --map-by slot:PE=4":    "need 12 hardware threads",
		"-np 5 --map-by ppr:2:socket": "room for 5 PEs",
		"--cpu-bind list:0:9":         "cannot bind to CPU 9",
		"--cpu-set 4":                 "only 0 to 3",
		"--map-by dist:span":          `cannot map by "dist"`,
		"--map-by core:pe-list=1":     `modifier "pe-list=1"`,
		"--map-by ppr:2":              "ppr:N:OBJECT",
		"--rank-by socket:span":       "no modifier",
		"-bind-to gpu1":               `cannot bind to "gpu1"`,
		"-bind-to cpu-list":           "needs the cores",
		"--cpu-bind mask:0":           "not a mask",
		"-cc 0-99999999":              "cannot bind so",
	} {
		_, err := bound(cores, flags)
		assert.ErrorContains(t, err, message, flags)
	}
}
