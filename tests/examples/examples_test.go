// Package examples tests the programs in examples/, each of which checks its own answer.
package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

var jobs = []struct {
	name    string
	pes     int
	options string // of shmemrun
	device  bool
}{
	{"alone", 1, "", false},
	{"pair", 2, "", false},
	{"eight", 8, "", false},
	{"tcp", 3, "-x SHMEM_TRANSPORT=tcp", false},
	{"two hosts", 6, "--simulate-hosts 2", false},
	{"check", 3, "--check", false},
	{"device", 3, "--emulate-npu", true},
	{"device on two hosts", 4, "--emulate-npu --simulate-hosts 2", true},
}

func TestExamples(t *testing.T) {
	sources, err := filepath.Glob(filepath.Join(harness.Root(), "examples", "*.c"))
	require.NoError(t, err)
	require.NotEmpty(t, sources)
	for _, source := range sources {
		name := strings.TrimSuffix(filepath.Base(source), ".c")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(source)
			require.NoError(t, err)
			takesDevice := strings.Contains(string(text), `#include "example.h"`)
			program := harness.Compile(t, source, "-O2")
			for _, job := range jobs {
				arguments, memory := append(strings.Fields(job.options), program), ".*"
				if job.device && !takesDevice {
					continue
				} else if job.device {
					arguments, memory = append(arguments, "--device"), "device memory"
				}
				t.Run(job.name, func(t *testing.T) {
					result := harness.Job(t, job.pes, nil, arguments...).Run(t).RequireSuccess(t)
					assert.Regexp(t, fmt.Sprintf("^%s: %d PEs, %s: correct\n$", name, job.pes, memory), result.Stdout)
					if job.device && strings.Contains(job.options, "--simulate-hosts") {
						assert.Regexp(t, harness.UnmappedNPUs, result.Stderr)
					} else {
						assert.Empty(t, result.Stderr)
					}
				})
			}
		})
	}
}
