// Package suite builds the conformance programs and runs them on every route. docs/conformance.md describes it.
package suite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// complaints is what a program's job must print on stderr. The others must print nothing.
var complaints = map[string]string{"memory": `^shmem_malloc: [^\n]+\n`}

// Configuration is a way to run a job.
type Configuration struct {
	PEs     int
	Shared  int    // how many PEs in a row map each other; all if zero
	Memory  string // the kinds that allocations cycle through; the heap if empty
	Env     []string
	Flags   []string // of shmemrun
	Warning string   // matches what the job prints on stderr; nothing if empty
}

// Job builds a program with the typed names, and returns the command that runs it.
func (c Configuration) Job(t *testing.T, program string) harness.Command {
	t.Helper()
	return c.job(t, program, typed)
}

func (c Configuration) job(t *testing.T, program string, d dialect) harness.Command {
	t.Helper()
	executable := build(t, program, d, strings.Contains(c.Memory, "device"))
	env := append([]string{"SHMEM_UID_SOCK_IFNAME=lo", "SHARED_PES=" + strconv.Itoa(cmp.Or(c.Shared, c.PEs))}, c.Env...)
	arguments := slices.Concat([]string{"--timeout", "100"}, c.Flags, strings.Fields(*harness.Runner), []string{executable, strconv.Itoa(c.PEs), cmp.Or(c.Memory, "heap")})
	return harness.Job(t, c.PEs, env, arguments...)
}

// verdicts is the lines that a job's PEs print if they pass.
func (c Configuration) verdicts() (lines []string) {
	for pe := range c.PEs {
		lines = append(lines, fmt.Sprintf("PE %d of %d passed\n", pe, c.PEs))
	}
	return lines
}

// RequirePassed fails the test unless every PE of the program's job passed.
func (c Configuration) RequirePassed(t *testing.T, program string, result harness.Result) {
	t.Helper()
	result.RequireSuccess(t)
	require.ElementsMatch(t, c.verdicts(), slices.Collect(strings.Lines(result.Stdout)))
	require.Regexp(t, cmp.Or(complaints[program], c.Warning, "^$"), result.Stderr)
}
