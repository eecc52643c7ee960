package main

import (
	"os"
	"path/filepath"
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
