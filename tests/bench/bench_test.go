package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// briefly runs the benchmark with the shortest batches. It succeeds only if every row had the right data and PE count.
func briefly(t *testing.T, compilerFlags string, arguments ...string) (tables, folder string, err error) {
	t.Setenv("SHMEM_CC", "gcc -Wall -Wextra -Werror "+compilerFlags)
	folder = t.TempDir()
	arguments = append([]string{"--prefix", harness.Built(t, ""), "--out", folder, "--rounds", "1", "--batch", "0", "--wait", "20ms"}, arguments...)
	var text strings.Builder
	err = run(t.Context(), arguments, &text, io.Discard)
	return text.String(), folder, err
}

func TestEveryRowGivesRightAnswers(t *testing.T) {
	tables, folder, err := briefly(t, "", "--no-peer", "--modes", "host", "--parts", "table,training,messages,threads,idle")
	require.NoError(t, err)
	for _, r := range tableRows(options{}) {
		assert.Regexp(t, "(?m)^\\| `"+r.String()+"` \\| [0-9.]+ [nµm]?s \\|$", tables)
	}
	for file, wanted := range map[string]string{"table": "barrier", "training": "alltoallv_4m", "messages": "send_nb_4m", "threads": "`fetch_add` | 4", "idle": "20ms"} {
		saved, err := os.ReadFile(filepath.Join(folder, file+"-host.md"))
		require.NoError(t, err)
		assert.Contains(t, string(saved), wanted)
		assert.Contains(t, tables, string(saved))
	}
}

func TestOtherModes(t *testing.T) {
	harness.NeedUCX(t)
	tables, _, err := briefly(t, "", "--no-peer", "--modes", "crowded, TCP,ucx", "--parts", "table", "--only", "fcollect_8")
	require.NoError(t, err)
	assert.Equal(t, 3, strings.Count(tables, "`fcollect_8`"), tables)
}

func TestBesideOpenMPI(t *testing.T) {
	harness.Need(t, "/usr/bin/oshmem_info", "openmpi-bin")
	harness.Need(t, "/usr/bin/oshcc", "libopenmpi-dev")
	harness.NeedUCX(t) // Open MPI's OpenSHMEM has no other transport
	tables, _, err := briefly(t, "", "--peer", "/usr", "--modes", "host", "--parts", "table,training", "--only", "p_heap,reduce_scatter,alltoallv")
	require.NoError(t, err)
	assert.Regexp(t, `\| Row \| goshmem \| Open MPI \d[\w.]+ \| Ratio \|`, tables)
	assert.Contains(t, tables, "reduce_scatter_4m")
}

func TestWrongDataFailsTheRun(t *testing.T) {
	_, _, err := briefly(t, "-Dshmem_alltoall64=shmem_fcollect64", "--no-peer", "--modes", "host", "--only", "alltoall_8")
	assert.ErrorContains(t, err, "PE 1: wrong result in alltoall")
}

func TestSweepIsDrawn(t *testing.T) {
	_, folder, err := briefly(t, "", "--no-peer", "--parts", "sweep", "--only", "_16k,_32k,get_64m")
	require.NoError(t, err)
	for _, name := range []string{"latency-host.svg", "bandwidth-host.svg"} {
		text, err := os.ReadFile(filepath.Join(folder, name))
		require.NoError(t, err)
		var svg struct {
			Curves []struct {
				Points string `xml:"points,attr"`
			} `xml:"g>polyline"`
		}
		require.NoError(t, xml.Unmarshal(text, &svg))
		require.Len(t, svg.Curves, 2*len(swept))
		assert.Regexp(t, `^162\.6,[\d.]+ 177\.4,[\d.]+ 340\.0,[\d.]+$`, svg.Curves[3].Points, "the gets of 16 KiB, 32 KiB and 64 MiB")
	}
}

func TestRatiosUseTheFastestPeerAndLeaveOutMemcpy(t *testing.T) {
	put, get, limit := row{"put", 8}, row{"get", 4 * kib}, row{memcpy, mib}
	assert.Equal(t, "| Row | ours | a | b | Ratio |\n|---|--:|--:|--:|--:|\n"+
		"| `put_8` | 2.5 ns | 20 ns | 40 ns | 0.125 |\n"+
		"| `get_4k` | 1 µs | 1.23 ms | 500 ns | 2 |\n"+
		"| `memcpy_1m` | 9 ns | 1 ns | 1 ns |  |\n"+
		"| Geometric mean | | | | **0.5** |\n",
		meanTable(&trial{rows: []row{put, get, limit}, results: []result{
			{"ours", map[row]float64{put: 2.5, get: 999.9, limit: 9}},
			{"a", map[row]float64{put: 20, get: 1234567, limit: 1}},
			{"b", map[row]float64{put: 40, get: 500, limit: 1}},
		}}))
}

func TestBadOptions(t *testing.T) {
	for arguments, message := range map[string]string{
		"--modes rdma":                `--modes has no "rdma". Choose from host, crowded, tcp, ucx`,
		"--only nothing":              "select no row",
		"--rounds 0":                  "--rounds must be at least 1",
		"host":                        `"host" is no option`,
		"--peer " + os.DevNull:        "is no Open MPI with OpenSHMEM",
		"--peer /usr --no-peer":       "contradict",
		"--no-peer --prefix /nowhere": "/nowhere/bin/oshcc",
	} {
		_, _, err := briefly(t, "", strings.Fields(arguments)...)
		assert.ErrorContains(t, err, message)
	}
}
