package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"goshmem/impl/config"
)

// batchSystems lists the variables that name an allocation's hosts. Slurm comes first, since it can imitate PBS.
var batchSystems = []struct {
	variable string
	read     func(value string, env config.Environment) ([]hostSlots, error)
}{
	{"SLURM_JOB_NODELIST", readSlurm},
	{"SLURM_NODELIST", readSlurm},
	{"PBS_NODEFILE", readNodeFile},
	{"LSB_MCPU_HOSTS", readHostsAndCounts},
	{"LSB_DJOB_HOSTFILE", readNodeFile},
	{"LSB_HOSTS", readHostPerSlot},
	{"PE_HOSTFILE", readGridEngine},
}

// readAllocation returns the hosts of the batch job that this command is to fill, if there is one.
func readAllocation(env config.Environment) ([]hostSlots, error) {
	if placedByLauncher(env) {
		return nil, nil
	}
	for _, system := range batchSystems {
		value := strings.TrimSpace(env[system.variable])
		if value == "" {
			continue
		}
		hosts, err := system.read(value, env)
		if err != nil {
			return nil, fmt.Errorf("cannot read the allocation from %s=%.80q: %w", system.variable, value, err)
		}
		return hosts, nil
	}
	return nil, nil
}

// placedByLauncher says whether another launcher has started this command, as in "srun shmemrun". The allocation is
// then that launcher's to share out.
func placedByLauncher(env config.Environment) bool {
	const firstSpecialStep = 0xfffffff0 // such as the batch script's, and salloc's shell
	step, err := strconv.ParseUint(env["SLURM_STEP_ID"], 10, 32)
	if err == nil && step < firstSpecialStep && env["SLURM_PTY_PORT"] == "" {
		return true
	}
	return slices.ContainsFunc([]string{"SHMEMRUN_RANK", "OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID", "PALS_RANKID"},
		func(name string) bool { return env[name] != "" })
}

func readSlurm(list string, env config.Environment) ([]hostSlots, error) {
	hosts, err := parseHostList(list)
	if err != nil {
		return nil, err
	}
	slots, err := slurmSlots(env, len(hosts))
	if err != nil {
		return nil, err
	}
	for i := range hosts {
		hosts[i].slots = slots[i]
	}
	return hosts, nil
}

func slurmSlots(env config.Environment, hosts int) ([]int, error) {
	// In a shell that srun started on some of the hosts, the tasks are only those hosts'.
	tasks, err := parseRepeats(env, "SLURM_TASKS_PER_NODE", hosts)
	if tasks != nil || err != nil && env["SLURM_STEP_ID"] == "" {
		return tasks, err
	}
	if total, err := parseCount(cmp.Or(env["SLURM_NTASKS"], env["SLURM_NPROCS"])); err == nil && env["SLURM_STEP_ID"] == "" {
		tasks = slices.Repeat([]int{total / hosts}, hosts)
		for i := range total % hosts {
			tasks[i]++
		}
		return tasks, nil
	}
	cpus, err := parseRepeats(env, "SLURM_JOB_CPUS_PER_NODE", hosts)
	if cpus == nil {
		return slices.Repeat([]int{1}, hosts), err
	}
	perTask, _ := parseCount(env["SLURM_CPUS_PER_TASK"])
	return mapSlice(cpus, func(count int) int { return max(count/max(perTask, 1), 1) }), nil
}

// parseRepeats reads a variable such as "2(x3),1", which has one number for each host. Unset, it gives none.
func parseRepeats(env config.Environment, name string, hosts int) (counts []int, err error) {
	text := strings.TrimSpace(env[name])
	if text == "" {
		return nil, nil
	}
	mismatch := fmt.Errorf("%s=%.80q does not give one number for each of %d hosts", name, text, hosts)
	for run := range strings.SplitSeq(text, ",") {
		number, times, repeated := strings.Cut(run, "(x")
		if !repeated {
			times = "1)"
		}
		times, closed := strings.CutSuffix(times, ")")
		count, badCount := parseAtLeast(0, number)
		repeats, badRepeats := parseCount(times)
		if !closed || badCount != nil || badRepeats != nil || len(counts)+repeats > hosts {
			return nil, mismatch
		}
		counts = append(counts, slices.Repeat([]int{count}, repeats)...)
	}
	if len(counts) < hosts {
		return nil, mismatch
	}
	return counts, nil
}

func readNodeFile(path string, _ config.Environment) ([]hostSlots, error) { return readHostfile(path) }

func readHostPerSlot(list string, _ config.Environment) ([]hostSlots, error) {
	return parseHosts(strings.Fields(list), "entry")
}

// readHostsAndCounts reads LSF's "a 4 b 4".
func readHostsAndCounts(list string, _ config.Environment) ([]hostSlots, error) {
	var entries []string
	for pair := range slices.Chunk(strings.Fields(list), 2) {
		if len(pair) < 2 {
			return nil, errors.New("a number of slots must follow each host")
		}
		entries = append(entries, pair[0]+" slots="+pair[1])
	}
	return parseHosts(entries, "entry")
}

// readGridEngine reads lines of a host, its slots, a queue and a range of processors.
func readGridEngine(path string, _ config.Environment) ([]hostSlots, error) {
	content, err := readBounded(path)
	if err != nil {
		return nil, err
	}
	lines := linesOf(content)
	for i, line := range lines {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 {
			lines[i] = fields[0] + " slots=" + fields[1]
		}
	}
	return parseHosts(lines, "line")
}
