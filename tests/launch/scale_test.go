package launch

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const pesPerHost = 16

// BenchmarkScale times whole jobs, and measures what their processes hold and send. It gives the tables in docs/launching.md.
func BenchmarkScale(b *testing.B) {
	program := compileJob(b)
	for _, transport := range []string{"auto", "tcp"} {
		for _, pes := range []int{8, 64, 256} {
			b.Run(fmt.Sprint(transport, "/", pes), func(b *testing.B) {
				measure(b, pes, harness.Job(b, pes, []string{"SHMEM_TRANSPORT=" + transport}, program), nil)
			})
		}
	}
	// The launcher has a host of its own. Of 64 hosts the first has children, and the last has none.
	for _, hosts := range []int{16, 64} {
		pes := hosts * pesPerHost
		jobOf := func(b *testing.B, program string) harness.Command {
			return newCluster(b, hosts+1).shmemrun(b, "-H", fmt.Sprintf("node[1-%d]:%d", hosts, pesPerHost), program)
		}
		b.Run(fmt.Sprint("ssh/", pes), func(b *testing.B) {
			measure(b, pes, jobOf(b, program), map[string]int{"first-agent": 0, "last-agent": pes - pesPerHost})
		})
		b.Run(fmt.Sprint("ssh-alone/", pes), func(b *testing.B) { timeLauncher(b, pes, jobOf(b, "echo")) })
	}
	b.Run("alone/256", func(b *testing.B) { timeLauncher(b, 256, harness.Job(b, 256, nil, "echo")) })
}

// timeLauncher times a job whose processes only print an empty line.
func timeLauncher(b *testing.B, pes int, job harness.Command) {
	for b.Loop() {
		require.Len(b, job.Run(b).RequireSuccess(b).Stdout, pes)
	}
}

// measure takes the agents to look at by their first PEs.
func measure(b *testing.B, pes int, job harness.Command, agents map[string]int) {
	for b.Loop() {
		requireJob(b, pes, job.Run(b))
	}
	g := newStartFile(b)
	job.Args = append(job.Args, "hold", string(g))
	job.Env = append(job.Env, "SHMEM_DEBUG=1")
	r := start(b, job)
	pids := r.holding(b, pes)
	// Every PE has sent PE 0 an atomic, so that one shows the cost of talking to all.
	watched := map[string]int{"first": 0, "middle": pes/2 - 1}
	reportHoldings(b, "launcher", r.Process.Pid)
	for name, pe := range watched {
		reportHoldings(b, name, pids[pe])
	}
	for name, pe := range agents {
		reportHoldings(b, name, parentOf(b, pids[pe]))
	}
	g.open(b)
	result := r.result(b)
	requireJob(b, pes, result)
	for name, pe := range watched {
		trafficOf(b, result.Stderr, fmt.Sprintf(`PE %d\b`, pe)).report(b, name)
	}
	for name, pe := range agents {
		trafficOf(b, result.Stderr, fmt.Sprintf(`the agent of PEs %d-`, pe)).report(b, name)
	}
	if agents != nil {
		trafficOf(b, result.Stderr, "the launcher").report(b, "launcher")
	}
}

func reportHoldings(b *testing.B, name string, pid int) {
	memory := harness.Read(b, fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	for _, field := range regexp.MustCompile(`(?m)^(Rss|Pss): +(\d+)`).FindAllStringSubmatch(memory, -1) {
		kibibytes, _ := strconv.ParseFloat(field[2], 64)
		b.ReportMetric(kibibytes/1024, name+"-"+field[1]+"-MiB")
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	require.NoError(b, err)
	b.ReportMetric(float64(len(descriptors)), name+"-descriptors")
}

// traffic is what a process has logged of its control connections under SHMEM_DEBUG.
type traffic struct{ sent, received, connections int }

// trafficOf finds the line of the process that a pattern names.
func trafficOf(t testing.TB, log, process string) (counts traffic) {
	line := regexp.MustCompile(`(?m)^[^,\n]*?` + process + `.*(has sent .*)`).FindStringSubmatch(log)
	require.NotNil(t, line, "no counts of %s", process)
	_, err := fmt.Sscanf(line[1], "has sent %d and received %d bytes over %d", &counts.sent, &counts.received, &counts.connections)
	require.NoError(t, err)
	return counts
}

func (counts traffic) report(b *testing.B, name string) {
	b.ReportMetric(float64(counts.sent), name+"-sent-B")
	b.ReportMetric(float64(counts.received), name+"-received-B")
	b.ReportMetric(float64(counts.connections), name+"-connections")
}
