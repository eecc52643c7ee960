package diagnosis

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/impl/profile"
	"goshmem/tests/harness"
)

// requireSharesOfTheRun returns the share that a summary gives to waiting.
func requireSharesOfTheRun(t *testing.T, summary string) (waiting float64) {
	t.Helper()
	for _, match := range regexp.MustCompile(`([\d.]+)%( waiting)?`).FindAllStringSubmatch(summary, -1) {
		share, err := strconv.ParseFloat(match[1], 64)
		require.NoError(t, err)
		require.LessOrEqual(t, share, 100.0, summary)
		if match[2] != "" {
			waiting = share
		}
	}
	return waiting
}

func TestProfilesOfInnerLoops(t *testing.T) {
	t.Parallel()
	program := compile(t, "loops.c")
	// A busy machine can add long waits in the last barrier, so only these are compared.
	ofLoops := []string{"polling", "unseen-polls", "many-atomics", "many-queries"}
	for name, id := range map[string]string{
		"polls_by_test": "polling", "polls_by_get": "polling", "polls_several_words": "polling", "polls_own_memory": "polling",
		"polls_on_a_fiber": "polling", "exchanges_buffers": "unseen-polls", "works_between_tests": "", "works_between_queries": "", "histogram": "many-atomics", "checks_each_address": "many-queries",
	} {
		onEachRoute(t, name, func(t *testing.T, r route) {
			folder := t.TempDir()
			summary := r.run(t, "--profile", folder, program, name).RequireSuccess(t).Stderr
			requireSharesOfTheRun(t, summary)
			require.Contains(t, summary, "The profile's own cost: ")
			named := slices.DeleteFunc(readJob(t, folder).Bottlenecks, func(b profile.Bottleneck) bool { return !slices.Contains(ofLoops, b.ID) })
			if id == "" {
				require.Empty(t, named, summary)
				return
			}
			require.NotEmpty(t, named, summary)
			require.Equal(t, id, named[0].ID, summary)
			require.Regexp(t, `loops\.c:\d+|sent 2,000 flags`, named[0].Evidence)
		})
	}
	onEachRoute(t, "threads_wait", func(t *testing.T, r route) {
		folder := t.TempDir()
		summary := r.run(t, "--profile", folder, program, "threads_wait").RequireSuccess(t).Stderr
		require.Positive(t, requireSharesOfTheRun(t, summary))
		for _, record := range readJob(t, folder).PEs {
			sum := record.Cost.Calls + record.Polling.Time
			for _, routine := range record.Routines {
				sum += routine.Time
			}
			require.LessOrEqual(t, sum, record.Duration+time.Microsecond)
		}
	})
	onEachRoute(t, "counted", func(t *testing.T, r route) {
		const calls = 4 * 10000
		folder := t.TempDir()
		r.run(t, "--profile", folder, program, "counted").RequireSuccess(t)
		require.Equal(t, ring(8*calls), heatMap(t, folder, "transfers"))
		routines := readJob(t, folder).PEs[0].Routines
		puts := routines[slices.IndexFunc(routines, func(r profile.Routine) bool { return r.Name == "shmem_ctx_long_p" })]
		require.Equal(t, []uint64{calls, 8 * calls}, []uint64{puts.Calls, puts.Bytes})
	})
}

func TestShmemInfoOpensProfiles(t *testing.T) {
	t.Parallel()
	open := func(path string) harness.Result {
		return harness.Command{Args: []string{harness.Built(t, "bin/shmem-info"), "--profile", path}}.Run(t)
	}
	summary := open(harness.Root() + "/impl/profile/testdata/version1/threads.json").RequireSuccess(t).Stdout
	require.Contains(t, summary, "profile of a job of 4")
	require.Greater(t, requireSharesOfTheRun(t, summary), 50.0)

	result := open(t.TempDir())
	require.Equal(t, 1, result.Status)
	require.Regexp(t, `^shmem-info: cannot read the profile: .*profile.json: no such file.*\n$`, result.Stderr)
}
