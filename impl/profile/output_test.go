package profile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The files were written by the library at commit 1c1f51b, and must never be edited or made anew.
func TestVersion1OpensWhole(t *testing.T) {
	paths, err := filepath.Glob("testdata/version1/*.json")
	require.NoError(t, err)
	require.Len(t, paths, 3)
	for _, path := range paths {
		stored, err := os.ReadFile(path)
		require.NoError(t, err)
		job, err := Open(path)
		require.NoError(t, err)
		require.Equal(t, 1, job.Version)
		require.Len(t, job.PEs, 4)
		summary := job.Summary()
		for _, b := range job.Bottlenecks {
			require.Contains(t, summary, b.Evidence)
		}
		var written strings.Builder
		require.NoError(t, job.writeData(&written))
		require.JSONEq(t, string(stored), written.String(), path)
	}
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, message := range map[string]string{
		`{"version":3,"pes":"other"}`: "has format 3, and this release reads up to 2",
		`{"version":1,"pes":[`:        "is no profile: unexpected end",
		`{"version":1,"pes":[]}`:      "no PEs",
		`{"traceEvents":[]}`:          "no version",
	} {
		folder := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(folder, "profile.json"), []byte(text), 0o600))
		_, err := Open(folder)
		require.ErrorContains(t, err, message)
	}
}

func FuzzAnyProfileThatOpensHasASummary(f *testing.F) {
	f.Add(`{"version":2,"pes":[{"duration":-5,"routines":[{"kind":200,"time":7}],"cost":{"calls":9}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "profile.json")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		if job, err := Open(path); err == nil {
			require.Contains(t, job.Summary(), "profile of a job of")
		}
	})
}
