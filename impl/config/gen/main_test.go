package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/config"
)

func TestThePageIsCurrent(t *testing.T) {
	want, err := page()
	require.NoError(t, err)
	got, err := os.ReadFile(filepath.Join("..", "..", "..", path))
	require.NoError(t, err)
	assert.Equal(t, want, string(got), "%s is stale: run make generate", path)
	for _, setting := range new(config.Settings).List() {
		assert.Contains(t, want, "\n| `"+setting.Name+"` | ")
	}
}
