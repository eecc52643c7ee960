package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	t.Chdir("../..")
	files := outputs()
	for path, want := range files {
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.True(t, string(got) == want, "%s is stale: run make generate", path)
	}
	entries, err := filepath.Glob("capi/entry/z_*.c")
	require.NoError(t, err)
	for _, path := range entries {
		_, known := files["capi/entry/"+filepath.Base(path)]
		assert.True(t, known, "%s is no longer generated: delete it", path)
	}
}

// A profile would not see the calls that another function serves without Go.
func TestEachFunctionOfTheDirectPathIsWatched(t *testing.T) {
	t.Chdir("../..")
	watched, err := os.ReadFile("capi/entry/watched.h")
	require.NoError(t, err)
	used, withSite := map[string]bool{}, regexp.MustCompile(`(gs_\w+)\((GS_SITE|&\(struct)`)
	paths, err := filepath.Glob("capi/entry/z_*.c")
	require.NoError(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range withSite.FindAllStringSubmatch(string(text), -1) {
			used[match[1]] = true
		}
	}
	require.NotEmpty(t, used)
	delete(used, "gs_exchange") // it always enters Go
	for name := range used {
		assert.Contains(t, string(watched), "#define "+name+"(...)")
	}
}
