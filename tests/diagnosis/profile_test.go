package diagnosis

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/impl/profile"
	"goshmem/tests/harness"
)

func readJob(t *testing.T, folder string) *profile.Job {
	t.Helper()
	job, err := profile.Open(folder)
	require.NoError(t, err)
	require.Equal(t, 2, job.Version)
	require.Len(t, job.PEs, pes)
	return job
}

type matrix [pes][pes]int

// heatMap reads the counts that a user finds in one of the page's maps.
func heatMap(t *testing.T, folder, id string) (cells matrix) {
	t.Helper()
	_, table, found := strings.Cut(harness.Read(t, folder, "profile.html"), `id="`+id+`"`)
	require.True(t, found, id)
	table, _, _ = strings.Cut(table, "</table>")
	for _, match := range regexp.MustCompile(`PE (\d) to PE (\d): ([\d,]+)`).FindAllStringSubmatch(table, -1) {
		count, err := strconv.Atoi(strings.ReplaceAll(match[3], ",", ""))
		require.NoError(t, err)
		cells[match[1][0]-'0'][match[2][0]-'0'] = count
	}
	return cells
}

// ring is the map of a job in which each PE sends n bytes to the next.
func ring(n int) (cells matrix) {
	for pe := range pes {
		cells[pe][(pe+1)%pes] = n
	}
	return cells
}

func TestProfiles(t *testing.T) {
	t.Parallel()
	program := compile(t, "habits.c")
	for name, test := range map[string]func(*testing.T, string){
		"bottlenecks": testBottlenecks, "traffic": testTraffic, "timeline": testTimeline, "ways to end": testWaysToEnd, "bad input": testBadInput,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

func TestProfilesOfHandlersAndChildren(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	mapped.run(t, "--profile", folder, compile(t, "first_calls.c"), "handlers_and_children").RequireSuccess(t)
	require.Equal(t, ring(2*8), heatMap(t, folder, "transfers"))
}

func testBottlenecks(t *testing.T, program string) {
	for name, id := range map[string]string{
		"small_transfers": "small-transfers", "barrier_waits": "barrier-waits", "hot_atomic": "hot-atomic", "serial_peers": "serial-peers",
		"serial_quiets": "serial-peers", "misaligned_buffers": "misaligned-buffers", "balanced": "", "balanced_halo": "",
	} {
		onEachRoute(t, name, func(t *testing.T, r route) {
			folder := t.TempDir()
			summary := r.run(t, "--profile", folder, program, name).RequireSuccess(t).Stderr
			named, page := readJob(t, folder).Bottlenecks, harness.Read(t, folder, "profile.html")
			if id == "" {
				require.Empty(t, named)
				require.Contains(t, page, "No bottleneck stands out")
				return
			}
			require.Len(t, named, 1)
			require.Equal(t, id, named[0].ID)
			require.Regexp(t, `habits\.c:\d+|PE 1 spent`, named[0].Evidence)
			require.Contains(t, summary, named[0].Remedy)
			require.Contains(t, page, "<h2>"+named[0].Name+"</h2>")
		})
	}
}

func testTraffic(t *testing.T, program string) {
	var transfers, collectives, atomics matrix
	for pe := range pes {
		left, right := (pe+pes-1)%pes, (pe+1)%pes
		for to := range pes {
			transfers[pe][to] += 1000*(pe+1) + to
		}
		transfers[pe][right] += 5*4 + 300
		transfers[right][pe] += 7 * 8
		transfers[pe][left] += 9 * 2
		atomics[pe][left], collectives[1][pe] = 1, 50
	}
	for name, job := range map[string]func(*testing.T) harness.Command{
		"mapped":    func(t *testing.T) harness.Command { return harness.Job(t, pes, nil) },
		"tcp":       func(t *testing.T) harness.Command { return harness.Job(t, pes, tcp.env) },
		"two hosts": func(t *testing.T) harness.Command { return harness.Job(t, pes, nil, "--simulate-hosts", "2") },
		"checked":   func(t *testing.T) harness.Command { return harness.Job(t, pes, nil, "--check") },
		"ucx": func(t *testing.T) harness.Command {
			harness.NeedUCX(t)
			return harness.Job(t, pes, []string{"SHMEM_TRANSPORT=ucx"})
		},
		"hydra": func(t *testing.T) harness.Command {
			return harness.Command{Args: []string{harness.Need(t, "mpiexec.hydra", "mpich"), "-np", fmt.Sprint(pes)}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			folder, command := t.TempDir(), job(t)
			command.Args, command.Env = append(command.Args, program, "traffic"), append(command.Env, "SHMEM_PROFILE="+folder)
			command.Run(t).RequireSuccess(t)
			require.Equal(t, transfers, heatMap(t, folder, "transfers"))
			require.Equal(t, collectives, heatMap(t, folder, "collectives"))
			require.Equal(t, atomics, heatMap(t, folder, "atomics"))
			require.Equal(t, []uint64{5: 1, 6: 1, 9: 1, 10: pes}, readJob(t, folder).PEs[0].Sizes)
		})
	}
}

func testTimeline(t *testing.T, program string) {
	folder := t.TempDir()
	mapped.run(t, "--profile", folder, program, "serial_quiets").RequireSuccess(t)
	var timeline struct {
		TraceEvents []struct {
			Name, Ph string
			TS, Dur  float64
			TID      int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(harness.Read(t, folder, "timeline.json")), &timeline))
	counts, ends := map[string]int{}, map[int]float64{}
	for _, event := range timeline.TraceEvents {
		if counts[event.Name]++; event.Ph == "X" {
			require.GreaterOrEqual(t, event.TS, ends[event.TID]-1e-4, "slices of a thread must not overlap")
			ends[event.TID] = event.TS + event.Dur
		}
	}
	require.Equal(t, map[string]int{
		"process_name": pes, "thread_name": pes, "shmem_putmem_nbi": 120 * pes, "shmem_quiet": 120 * pes, "shmem_barrier_all": 41 * pes, "shmem_finalize": pes,
		"shmem_my_pe": pes, "shmem_n_pes": pes,
	}, counts)
}

func testWaysToEnd(t *testing.T, program string) {
	onEachRoute(t, "no_finalize", func(t *testing.T, r route) {
		job := harness.Job(t, pes, r.with("SHMEM_PROFILE=new/folder").env, program, "no_finalize")
		job.Dir = t.TempDir()
		job.Run(t).RequireSuccess(t)
		require.Equal(t, ring(100), heatMap(t, filepath.Join(job.Dir, "new/folder"), "transfers"))
	})
	folder := t.TempDir()
	mapped.run(t, "--profile", folder, program, "two_jobs").RequireSuccess(t)
	require.Equal(t, ring(100), heatMap(t, folder, "transfers"))
	require.Equal(t, ring(200), heatMap(t, filepath.Join(folder, "job-2"), "transfers"))
}

func testBadInput(t *testing.T, program string) {
	const markup = `</title><script>alert("x")</script>&lt;`
	folder := t.TempDir()
	link := filepath.Join(folder, "<img src=x>")
	require.NoError(t, os.Symlink(program, link))
	mapped.run(t, "--profile", folder, link, "traffic", markup).RequireSuccess(t)
	page := harness.Read(t, folder, "profile.html")
	require.NotRegexp(t, `<script|<img|<link|url\(|https?:`, page)
	require.Contains(t, page, "&lt;img src=x&gt; traffic &lt;/title&gt;&lt;script&gt;alert(&#34;x&#34;)&lt;/script&gt;&amp;lt;")
	require.Equal(t, []string{link, "traffic", markup}, readJob(t, folder).Command)

	requireMessage(t, mapped.run(t, "--profile", filepath.Join(program, "below"), program, "traffic"),
		"shmem_init: PE *cannot write a profile to *below*not a directory.*")
}
