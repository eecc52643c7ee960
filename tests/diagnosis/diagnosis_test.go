// Package diagnosis tests what a user sees of a faulty, stuck or slow job. docs/debugging.md describes that.
package diagnosis

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// These repeat testdata/cases.h.
const pes, wrongResult = 4, 40

// route is a way for PEs to reach each other.
type route struct {
	name string
	env  []string
}

var (
	mapped = route{"mapped", nil}
	tcp    = route{"tcp", []string{"SHMEM_TRANSPORT=tcp"}}
)

func compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	return harness.Compile(t, filepath.Join("testdata", source), append(flags, "-g")...)
}

// onEachRoute runs a case in parallel subtests.
func onEachRoute(t *testing.T, name string, test func(*testing.T, route)) {
	for _, r := range []route{mapped, tcp} {
		t.Run(name+"/"+r.name, func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

func (r route) with(env ...string) route { return route{r.name, append(env, r.env...)} }

func (r route) run(t *testing.T, arguments ...string) harness.Result {
	t.Helper()
	return harness.Job(t, pes, r.env, arguments...).Run(t)
}

// pattern matches a whole text, in which * stands for any part of a line.
func pattern(text string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, `[^\n]*`) + "\n$"
}

// requireMessage asserts that a job failed, and printed one message and nothing else.
func requireMessage(t *testing.T, result harness.Result, message string) {
	t.Helper()
	require.Regexp(t, pattern(message), result.Stderr)
	require.NotZero(t, result.Status)
}

func requireSilentSuccess(t *testing.T, result harness.Result) {
	t.Helper()
	require.Empty(t, result.RequireSuccess(t).Stderr)
}
