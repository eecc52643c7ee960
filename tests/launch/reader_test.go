package launch

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/tests/harness"
)

// beyondGrace outlasts every time that shmemrun gives the PEs of a job that ends.
const beyondGrace = 4 * time.Second

// startUnread starts a job whose output nobody reads yet.
func startUnread(t *testing.T, job harness.Command) (*running, io.Reader) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { reader.Close() })
	defer writer.Close()
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(2*patience)))
	return start(t, job, func(cmd *exec.Cmd) { cmd.Stdout = writer }), reader
}

func countLines(t *testing.T, output io.Reader) map[string]int {
	text, err := io.ReadAll(output)
	require.NoError(t, err)
	counts := map[string]int{}
	for _, line := range lines(string(text)) {
		counts[line]++
	}
	return counts
}

// TestSlowReader runs its cases side by side, since they mostly wait.
func TestSlowReader(t *testing.T) {
	t.Parallel()
	program, shell := harness.Compile(t, "testdata/unflushed.c"), mockShell(t)
	var cases sync.WaitGroup
	defer cases.Wait()
	for place, hosts := range map[string]string{"here": "localhost:3", "on other hosts": "n01:1,n02:2"} {
		run := func(name string, test func(*testing.T, func(...string) (*running, io.Reader))) {
			cases.Go(func() {
				t.Run(name+" "+place, func(t *testing.T) {
					test(t, func(arguments ...string) (*running, io.Reader) {
						job := shmemrun(t, append([]string{"-H", hosts}, arguments...)...)
						job.Env = []string{shell, "SHMEM_INTERFACES=lo"}
						return startUnread(t, job)
					})
				})
			})
		}
		const count = 300_000 // more than a process that was not told to exit may write
		for ending, expected := range map[string]struct{ status, writers int }{"0": {0, 3}, "dies": {5, 2}} {
			run("nothing is lost when the last PE ends with "+ending, func(t *testing.T, launch func(...string) (*running, io.Reader)) {
				r, output := launch(program, fmt.Sprint(count), ending)
				r.stderr.await(t, "holding", 3)
				time.Sleep(beyondGrace)
				wanted := map[string]int{}
				for _, line := range each(3, "line of PE {pe} of {n}")[:expected.writers] {
					wanted[line] = count
				}
				assert.Equal(t, wanted, countLines(t, output))
				assert.Equal(t, expected.status, r.result(t).Status)
			})
		}
		run("nothing is lost from a PE's child", func(t *testing.T, launch func(...string) (*running, io.Reader)) {
			r, output := launch("sh", "-c", "yes | head -n 100000 & echo holding >&2")
			r.stderr.await(t, "holding", 3)
			time.Sleep(beyondGrace)
			assert.Equal(t, map[string]int{"y": 300_000}, countLines(t, output))
			r.result(t).RequireSuccess(t)
		})
		run("a PE that never stops writing is still killed", func(t *testing.T, launch func(...string) (*running, io.Reader)) {
			r, output := launch("sh", "-c", `[ $SHMEMRUN_RANK = 2 ] && exit 5; exec yes`)
			var err error
			for ; err == nil; time.Sleep(5 * time.Millisecond) {
				_, err = io.CopyN(io.Discard, output, 64<<10)
			}
			require.ErrorIs(t, err, io.EOF)
			requireOneLine(t, r.result(t), 5, "exited with status 5")
		})
		run("Ctrl-C ends the wait", func(t *testing.T, launch func(...string) (*running, io.Reader)) {
			r, _ := launch(program, fmt.Sprint(count), "0")
			pids := r.stderr.pids(t, 3)
			time.Sleep(time.Second)
			r.signal(t, unix.SIGINT)
			assert.Equal(t, 130, r.result(t).Status)
			awaitState(t, pids, 'Z')
		})
		run("--timeout ends the wait", func(t *testing.T, launch func(...string) (*running, io.Reader)) {
			r, _ := launch("--timeout", "3", program, fmt.Sprint(count), "0")
			result := r.result(t)
			assert.Equal(t, 124, result.Status)
			assert.Contains(t, result.Stderr, "--timeout of 3s")
		})
	}
}

// Together the PEs need their one core for longer than the half second that each gets.
func TestNothingIsLostFromAPEThatWaitsForACore(t *testing.T) {
	const pes = 8
	requireJob(t, pes, harness.Job(t, pes, nil, "--bind-to", "none", harness.Compile(t, "testdata/crowded.c")).Run(t))
}

func TestProgressLine(t *testing.T) {
	t.Parallel()
	g := newStartFile(t)
	redraw := fmt.Sprintf(`until [ -e %s ]; do printf '\rworking'; sleep 0.05; done`, g)
	// A wait of two seconds for each megabyte would outlast the test's patience.
	log := `sleep 0.3; for i in $(seq 30); do yes line | head -n 200000; sleep 0.05; done; touch ` + string(g)
	r := start(t, script(t, 2, `if [ $PE = 0 ]; then `+redraw+`; else `+log+`; fi`)).result(t).RequireSuccess(t)
	assert.Equal(t, 30*200_000, strings.Count(r.Stdout, "line\n"))
	assert.NotContains(t, r.Stdout, "workingline")
}
