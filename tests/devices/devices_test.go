// Package devices tests device memory as shmemx.h offers it, on both emulators. make gpu-check packs the CUDA program too.
package devices

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func TestDeviceMemory(t *testing.T) {
	for source, emulate := range map[string]string{"cuda.cu": "--emulate-gpu", "ascend.cpp": "--emulate-npu"} {
		harness.Parallel(t, source, func(t *testing.T) {
			program := filepath.Join(t.TempDir(), "program")
			harness.Command{Args: []string{
				harness.Built(t, "bin/shmemc++"), emulate, "-std=c++17", "-Wall", "-Wextra", "-Werror", "-o", program, filepath.Join("programs", source),
			}}.Run(t).RequireSuccess(t)
			for _, job := range []struct {
				name    string
				pes     int
				options string
			}{
				{"mapped", 3, ""},
				{"tcp and a fixed heap", 2, "-x SHMEM_TRANSPORT=tcp -x SHMEM_DEVICE_SHARING=ipc -x SHMEM_DEVICE_HEAP_SIZE=32m -x NVSHMEM_SYMMETRIC_SIZE=8m"},
			} {
				t.Run(job.name, func(t *testing.T) {
					arguments := slices.Concat([]string{emulate}, strings.Fields(job.options), []string{program, strconv.Itoa(job.pes)})
					result := harness.Job(t, job.pes, nil, arguments...).Run(t).RequireSuccess(t)
					if emulate == "--emulate-npu" && strings.Contains(job.options, "SHMEM_TRANSPORT") {
						require.Regexp(t, harness.UnmappedNPUs, result.Stderr)
					} else {
						require.Empty(t, result.Stderr)
					}
					for pe := range job.pes {
						require.Contains(t, result.Stdout, fmt.Sprintf("PE %d of %d passed\n", pe, job.pes))
					}
				})
			}
		})
	}
}
