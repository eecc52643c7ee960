// Package python runs the Python package's own tests against the build.
package python

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const backendTests = "python/tests/torch_backend"

func TestPackage(t *testing.T) {
	t.Parallel()
	python := harness.NeedSetuptools(t, "pytest", "numpy")
	runPytest(t, python, "python/tests", "--ignore="+backendTests)
}

func TestTorchBackend(t *testing.T) {
	t.Parallel()
	python := harness.NeedSetuptools(t, "pytest", "numpy", "torch")
	runPytest(t, python, backendTests)
}

// writeMetadata returns a folder with what pip would install beside the package, by which PyTorch finds the backend.
func writeMetadata(t *testing.T, python string) string {
	t.Helper()
	folder := t.TempDir()
	const script = "import sys, setuptools.build_meta as backend; backend.prepare_metadata_for_build_wheel(sys.argv[1])"
	harness.Command{Args: []string{python, "-c", script, folder}, Dir: harness.Root()}.Run(t).RequireSuccess(t)
	return folder
}

func runPytest(t *testing.T, python string, arguments ...string) {
	t.Helper()
	harness.Built(t, "lib/libshmem.so.1")
	path := []string{filepath.Join(harness.Root(), "python"), writeMetadata(t, python)}
	result := harness.Command{
		Args:     slices.Concat([]string{python, "-m", "pytest", "-q", "-rs", "-p", "no:cacheprovider"}, arguments),
		Env:      []string{"PYTHONPATH=" + strings.Join(path, string(os.PathListSeparator)), "GLOO_SOCKET_IFNAME=lo"},
		Dir:      harness.Root(),
		Deadline: 10 * time.Minute,
	}.Run(t).RequireSuccess(t)
	t.Log(result.Stdout)
	require.Regexp(t, `\d+ passed`, result.Stdout)
	if os.Getenv("CI") == "true" {
		require.NotContains(t, result.Stdout, "could not import", "CI lacks a module")
	}
}
