package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListingsHideTheSecret(t *testing.T) {
	settings, err := Load(Environment{"SHMEM_BOOTSTRAP_SECRET": "sesame"})
	require.NoError(t, err)
	assert.Equal(t, "sesame", string(settings.BootstrapSecret))
	for _, setting := range settings.List() {
		assert.NotContains(t, setting.Value(), "sesame")
	}
}
