package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/config"
)

func layOutWords(cores []core, line string, env ...string) (*options, *layout, error) {
	o, err := parseOptions(strings.Fields(line))
	if err != nil {
		return nil, nil, err
	}
	if o.help || o.version {
		return nil, nil, errors.New("no job")
	}
	l, err := o.layOut(cores, config.NewEnvironment(env))
	return o, l, err
}

// hostsByRank starts a new group, after a colon, for each program.
func hostsByRank(l *layout) string {
	var words []string
	for rank, host := range l.hostOf {
		if rank > 0 && l.programOf[rank] != l.programOf[rank-1] {
			words = append(words, ":")
		}
		words = append(words, l.hosts[host])
	}
	return strings.Join(words, " ")
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLayouts(t *testing.T) {
	cores := twoSockets(t)
	limited := fileWith(t, "off slots=0\na slots=1 max_slots=2\nb slots=1\n")
	for line, expected := range map[string]string{
		"-H a:2,b:3,A:1 -np 1 p":       "a",
		"-H a:2,b:3,A:1 p":             "a a a b b b",
		"-H a:2,b:3,A:1 -np 9 p":       "a a a a a b b b b",
		"-f " + limited + " p":         "a b",
		"-f " + limited + " -np 6 p":   "a a b b b b",
		"-H a,b -N 2 p":                "a a b b",
		"-H a:8,b:8 -npernode 2 -n3 p": "a a b",
		"-H a:8,b:8 --pernode p":       "a b",
		"-hosts a,b -ppn 2 -n 6 p":     "a a b b a a",
		"-H localhost,a --nolocal p":   "a",

		"-H a:3,b:1 --map-by node p":                "a b a a",
		"-H a:2,b:2 --map-by node --rank-by slot p": "a a b b",
		"-H a:2,b:2 --rank-by node p":               "a b a b",
		"-H b,a,a,b --map-by seq p":                 "b a a b",
		"-H a,b --map-by ppr:1:socket p":            "a a b b",
		"-H a:4,b:4 -np 4 --map-by socket:span p":   "a a b b",

		"-np 1 p : -np 2 q":                        "localhost : localhost localhost",
		"-H a:2,b:2 -np 1 p : -np 3 q":             "a : a b b",
		"-H a -np 1 p x : -H b,c -np 2 q : -n 1 r": "a : b c : a",
		"-hosts a,b -ppn 2 -n 1 p : -n 3 q":        "a : a b b",
		"-H a,b,c -n 1 -N 1 p : -n 4 -N 2 q":       "a : b b c c",
		"-np 1 cut -d : -f 1":                      "localhost",
		"-np 1 cut -d : -c 3 absent":               "localhost",
		"-np 1 p : -c 2 true":                      "localhost : localhost localhost",
		"-np 1 p : -wdir sub -host a ./absent":     "localhost : a",

		"-hosts a,b -n 3 p : -n 1 q : -n 1 r : -n 1 s": "a a b : b : a : b",
		"-hosts a,b -ppn 2 -n 5 p : -n 3 q":            "a a b b a : a b b",
		"-H a:2,b:2 --map-by node -n 1 p : -n 2 q":     "a : b a",
		"-H a,b --map-by seq -n 1 p : -n 2 q : -n 1 r": "a : b a : b",
	} {
		_, l, err := layOutWords(cores, line)
		if assert.NoError(t, err, line) {
			assert.Equal(t, expected, hostsByRank(l), line)
		}
	}
}

func TestLayoutsThatCannotBeHonoured(t *testing.T) {
	cores := twoSockets(t)
	for line, message := range map[string]string{
		"-H a,b -N 2 -np 5 p":              "2 per host",
		"-H a:2 -np 3 --nooversubscribe p": "without oversubscription",
		"-H a:0 p":                         "0 slots",
		"--nolocal p":                      "no host",
		"-f " + fileWith(t, "a max_slots=2") + " -n3 p": "max_slots",
		"-H n[1-9]:1000000 p":                           "at most",
		"-np 1000000 p : -np 1000000 q":                 "at most",
		"-np 1 p : -np 1 --bind-to core q":              "before the first",
		"-np 2 --stdin 2 p":                             "last PE is 1",
		"--rankfile ranks p":                            "--rankfile: shmemrun cannot honour",
		"-n 1 p : -j 1 -n 3 q":                          "-j: shmemrun cannot honour",
		"-n 1 p : --absent x -np 3 q":                   "no such option",
		"-launcher slurm p":                             "ssh only",
	} {
		_, _, err := layOutWords(cores, line)
		assert.ErrorContains(t, err, message, line)
	}
}

func TestDoubtfulLinesGetAWarning(t *testing.T) {
	for line, warning := range map[string]string{
		"-np 1 p : true": "is passed to p as arguments",
		"-f " + fileWith(t, "a\nb\n") + " -H b -np 1 p": "are added to those of --hostfile",
	} {
		o, _, err := layOutWords(twoSockets(t), line)
		require.NoError(t, err, line)
		require.Len(t, o.warnings, 1, line)
		assert.Contains(t, o.warnings[0], warning)
	}
}

func TestAllocations(t *testing.T) {
	cores := twoSockets(t)
	name, err := os.Hostname()
	require.NoError(t, err)
	for env, expected := range map[string]string{
		"SLURM_JOB_NODELIST=n[08-09],m;SLURM_TASKS_PER_NODE=2(x2),1":                 "n08 n08 n09 n09 m",
		"SLURM_NODELIST=a,b;SLURM_NTASKS=3":                                          "a a b",
		"SLURM_JOB_NODELIST=a,b;SLURM_JOB_CPUS_PER_NODE=4,2;SLURM_CPUS_PER_TASK=2":   "a a b",
		"SLURM_JOB_NODELIST=a,b;SLURM_TASKS_PER_NODE=1(x2);SLURM_STEP_ID=4294967290": "a b",
		"SLURM_JOB_NODELIST=a,b;SLURM_TASKS_PER_NODE=1(x2);SLURM_STEP_ID=0":          "localhost localhost localhost localhost",

		"PBS_NODEFILE=" + fileWith(t, "a\nb\na\nb\n"):                        "a a b b",
		"PBS_NODEFILE=" + fileWith(t, name+".cluster\nb\n"):                  "localhost b",
		"LSB_MCPU_HOSTS=a 2 b 1 ":                                            "a a b",
		"LSB_HOSTS=a a b":                                                    "a a b",
		"PE_HOSTFILE=" + fileWith(t, "a 2 all.q@a UNDEFINED\nb 1 q 0,0:0,1"): "a a b",
	} {
		_, l, err := layOutWords(cores, "p", strings.Split(env, ";")...)
		if assert.NoError(t, err, env) {
			assert.Equal(t, expected, hostsByRank(l), env)
		}
	}
	for flags, expected := range map[string]string{"-np 3": "a a b", "-N 1": "a b", "-H c": "c", "--simulate-hosts 1 -n 1": "simulated-0"} {
		_, l, err := layOutWords(cores, flags+" p", "LSB_MCPU_HOSTS=a 2 b 2")
		require.NoError(t, err)
		assert.Equal(t, expected, hostsByRank(l), flags)
	}
	for hosts, allocated := range map[string]bool{"B": true, "a,b": true, "a,c": false, "localhost": false} {
		_, l, err := layOutWords(cores, "-H "+hosts+" p", "LSB_MCPU_HOSTS=a 2 b 2")
		require.NoError(t, err)
		assert.Equal(t, allocated, l.allocated, hosts)
	}
	for env, message := range map[string]string{
		"SLURM_JOB_NODELIST=a,b;SLURM_TASKS_PER_NODE=2":           "each of 2 hosts",
		"SLURM_JOB_NODELIST=a;SLURM_TASKS_PER_NODE=2(x999999999)": "each of 1 hosts",
		"SLURM_JOB_NODELIST=n[0-9999999999]":                      "at most",
		"LSB_MCPU_HOSTS=a 2 b":                                    "must follow",
		"PBS_NODEFILE=/absent":                                    "no such file",
	} {
		_, _, err := layOutWords(cores, "p", strings.Split(env, ";")...)
		assert.ErrorContains(t, err, message, env)
	}
}

func FuzzAllocation(f *testing.F) {
	f.Add("n[08-09],m", "2(x2),1", "4(x3)", "a 2 b 1")
	f.Fuzz(func(t *testing.T, list, tasks, cpus, lsf string) {
		hosts, _ := readAllocation(config.Environment{
			"SLURM_JOB_NODELIST": list, "SLURM_TASKS_PER_NODE": tasks, "SLURM_JOB_CPUS_PER_NODE": cpus, "LSB_MCPU_HOSTS": lsf,
		})
		for _, h := range hosts {
			require.True(t, h.slots >= 0 && h.name[0] != '-', "%v", h)
		}
	})
}

// FuzzCommandLine requires that a line is refused, or gives each program its PEs and each PE some CPUs.
func FuzzCommandLine(f *testing.F) {
	f.Add("-H a:2,n[1-2] -ppn 2 --map-by socket:PE=2,span --rank-by numa -n 3 p : -np 2 -env A b q")
	f.Add("-n4 -d2 -cc 0-3 --cpu-set 0,1 -S 2 --bind-to core:2 --cpu-bind mask:3:c --timeout 1:00:00 p")
	cores := twoSockets(f)
	f.Fuzz(func(t *testing.T, line string) {
		if strings.Contains(line, "/") { // which could name any file as a hostfile
			return
		}
		o, l, err := layOutWords(cores, line)
		if err != nil {
			return
		}
		counts := make([]int, len(o.programs))
		for _, program := range l.programOf {
			counts[program]++
		}
		for i, p := range o.programs {
			require.True(t, counts[i] > 0 && (p.count == 0 || p.count == counts[i]), "program %d has %d PEs", i, counts[i])
		}
		sets, _ := o.policy.Binding.place(cores, min(len(l.hostOf), 20))
		for _, set := range sets {
			require.NotEmpty(t, set)
			require.Subset(t, threadsOf(cores), set)
		}
	})
}
