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

// BenchmarkScale times whole jobs, and measures what their PEs hold. It gives the table in docs/launching.md.
func BenchmarkScale(b *testing.B) {
	program := compileJob(b)
	for _, transport := range []string{"auto", "tcp"} {
		for _, pes := range []int{8, 64, 256} {
			b.Run(fmt.Sprint(transport, "/", pes), func(b *testing.B) {
				measure(b, pes, harness.Job(b, pes, []string{"SHMEM_TRANSPORT=" + transport}, program))
			})
		}
	}
	b.Run("ssh/64", func(b *testing.B) {
		c, hostfile := newCluster(b, 8), ""
		for _, h := range c.hosts {
			hostfile += h.Name + " slots=8\n"
		}
		measure(b, 64, c.shmemrun(b, "--hostfile", writeFile(b, b.TempDir()+"/hosts", hostfile), program))
	})
}

func measure(b *testing.B, pes int, job harness.Command) {
	for b.Loop() {
		requireJob(b, pes, job.Run(b))
	}
	g := newStartFile(b)
	job.Args = append(job.Args, "hold", string(g))
	r := start(b, job)
	pids := r.holding(b, pes)
	// Every PE has sent PE 0 an atomic, so that one shows the cost of talking to all.
	for name, pid := range map[string]int{"first": pids[0], "middle": pids[pes/2-1], "launcher": r.Process.Pid} {
		memory, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		require.NoError(b, err)
		for _, field := range regexp.MustCompile(`(?m)^(Rss|Pss): +(\d+)`).FindAllStringSubmatch(string(memory), -1) {
			kibibytes, _ := strconv.ParseFloat(field[2], 64)
			b.ReportMetric(kibibytes/1024, name+"-"+field[1]+"-MiB")
		}
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		require.NoError(b, err)
		b.ReportMetric(float64(len(descriptors)), name+"-descriptors")
	}
	g.open(b)
	requireJob(b, pes, r.result(b))
}
