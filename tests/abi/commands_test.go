package abi_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/impl/config"
	"goshmem/tests/harness"
)

func TestSettings(t *testing.T) {
	t.Parallel()
	present := facts{}
	for _, setting := range new(config.Settings).List() {
		present[setting.Name] = "a setting"
		if setting.Twin != "" {
			present[setting.Twin] = "another name of " + setting.Name
		}
		for _, choice := range setting.Choices {
			present[setting.Name+"="+choice] = "a choice"
		}
	}
	requireRecorded(t, "settings.txt", present)
}

// try returns how a command takes a flag, or nothing if it does not know it. No job or compiler starts.
func try(t *testing.T, command, flag string) string {
	t.Helper()
	words := []string{harness.Built(t, "bin/"+command), "--version", flag}
	if command == "shmemcc" {
		words[1] = "--showme"
	}
	switch result := (harness.Command{Args: words}).Run(t); {
	case strings.Contains(result.Stderr, "needs an argument"):
		return "takes a value"
	case result.Status != 0, command == "shmemcc" && slices.Contains(strings.Fields(result.Stdout), flag):
		return ""
	}
	return "a switch"
}

// TestCommands tries every flag that is recorded or that a manual page mentions.
func TestCommands(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir(harness.Built(t, "bin"))
	require.NoError(t, err)
	present, known := facts{}, strings.Join(slices.Collect(maps.Keys(recorded(t, "commands.txt"))), " ")
	for _, entry := range entries {
		command := entry.Name()
		if present[command] = "a command"; !entry.Type().IsRegular() {
			continue
		}
		require.Empty(t, try(t, command, "--no-such-flag"))
		page, err := os.ReadFile(filepath.Join(harness.Root(), "packaging/man", command+".1"))
		require.NoError(t, err)
		text := strings.NewReplacer(`\-`, "-", `\fP`, " ", `\fB`, " ").Replace(string(page)) + " " + known
		flags := regexp.MustCompile(`\B--?[a-zA-Z]+([-:][a-z]+)*`).FindAllString(text, -1)
		for _, flag := range slices.Compact(slices.Sorted(slices.Values(flags))) {
			if form := try(t, command, flag); form != "" {
				present[command+" "+flag] = form
			}
		}
	}
	requireRecorded(t, "commands.txt", present)
}
