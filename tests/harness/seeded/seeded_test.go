package seeded

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const child = "SEEDED_TEST_CHILD"

func TestMain(m *testing.M) {
	m.Run()
	if os.Getenv(child) != "" {
		fmt.Println("used", Seed())
	}
}

// runIn returns what this executable prints when it runs in a folder.
func runIn(t *testing.T, folder string, env []string, flags ...string) string {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	return harness.Command{
		Args: slices.Concat([]string{"env", "-u", variable}, env, []string{self, "-test.list=^$"}, flags),
		Env:  []string{child + "=1", "GIT_DIR=" + folder + "/.git"},
		Dir:  folder,
	}.Run(t).RequireSuccess(t).Stdout
}

func TestSeedFollowsTheCommit(t *testing.T) {
	harness.Need(t, "git", "git")
	folder := t.TempDir()
	for _, name := range []string{"objects", "refs"} {
		require.NoError(t, os.MkdirAll(folder+"/.git/"+name, 0o700))
	}
	require.NoError(t, os.WriteFile(folder+"/.git/HEAD", []byte("0000000001ffabcdef0123456789abcdef012345\n"), 0o600))
	require.Equal(t, "seed 511 (from commit 0000000001ff); repeat with -rapid.seed=511\nused 511\n", runIn(t, folder, nil))
}

func TestSeedWithoutACommit(t *testing.T) {
	for _, env := range [][]string{nil, {"PATH="}} {
		require.Equal(t, "seed 1 (git names no commit); repeat with -rapid.seed=1\nused 1\n", runIn(t, t.TempDir(), env))
	}
}

func TestSeedCanBeGiven(t *testing.T) {
	require.Equal(t, "used 7\n", runIn(t, t.TempDir(), nil, "-rapid.seed=7"))
	require.Equal(t, "used 8\n", runIn(t, t.TempDir(), []string{variable + "=8"}))
	require.Equal(t, "used 7\n", runIn(t, t.TempDir(), []string{variable + "=8"}, "--rapid.seed", "7"))
}
