package packaging_test

import (
	"archive/zip"
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/version"
	"goshmem/tests/harness"
)

// TestWheel installs the wheel where there is no Go, no compiler and no other Python package.
func TestWheel(t *testing.T) {
	t.Parallel()
	python := harness.NeedSetuptools(t, "pip", "venv")
	folder := t.TempDir()
	runMake(t, "wheel", "PYTHON="+python, "WHEEL_FOLDER="+folder).RequireSuccess(t)
	wheels, err := filepath.Glob(filepath.Join(folder, "*.whl"))
	require.NoError(t, err)
	require.Len(t, wheels, 1)
	checkWheelHasEveryModule(t, wheels[0])

	environment := installation(filepath.Join(folder, "an environment"))
	bare := []string{"PATH=" + environment.path("bin"), "PYTHONPATH="}
	run(t, bare, python, "-m", "venv", "--without-pip", string(environment))
	run(t, bare, python, "-m", "pip", "--python", environment.path("bin/python"), "install", "--no-index", "--no-compile", wheels[0])
	prefixes, err := filepath.Glob(environment.path("lib/python*/site-packages/goshmem/prefix"))
	require.NoError(t, err)
	require.NotEmpty(t, prefixes)
	checkWheelTag(t, filepath.Base(wheels[0]), installation(prefixes[0]))

	shmemrun := environment.path("bin/shmemrun")
	assert.Contains(t, run(t, bare, environment.path("bin/shmem-info"), "--version"), version.Release)
	ignored := run(t, nil, shmemrun, "-np", "1", "grep", "SigIgn", "/proc/self/status")
	assert.Equal(t, run(t, nil, harness.Built(t, "bin/shmemrun"), "-np", "1", "grep", "SigIgn", "/proc/self/status"), ignored)
	assert.Equal(t, "3 PEs, sum 3\n", run(t, bare, shmemrun, "-np", "3", "python", "testdata/sum.py"))

	program := filepath.Join(folder, "ring")
	run(t, nil, environment.path("bin/shmemcc"), "testdata/ring.c", "-o", program)
	assert.Equal(t, "8 PEs, sum 28\n", run(t, bare, shmemrun, "-np", "8", program))
	assert.Contains(t, run(t, nil, "ldd", program), "libshmem.so.1 => "+string(environment))
	assert.Regexp(t, `^g\+\+ `, run(t, nil, environment.path("bin/shmemc++"), "--showme"))
}

func checkWheelHasEveryModule(t *testing.T, wheel string) {
	t.Helper()
	archive, err := zip.OpenReader(wheel)
	require.NoError(t, err)
	defer archive.Close()
	for _, name := range files(t, filepath.Join(harness.Root(), "python/goshmem")) {
		if strings.HasSuffix(name, ".py") || name == "py.typed" {
			_, err := fs.Stat(archive, "goshmem/"+name)
			assert.NoError(t, err)
		}
	}
}

// checkWheelTag holds the binaries to what a manylinux tag promises: they need only glibc, and none newer than it names.
func checkWheelTag(t *testing.T, name string, prefix installation) {
	t.Helper()
	pattern := fmt.Sprintf(`^goshmem-%s-py3-none-manylinux_2_(\d+)_(x86_64|aarch64)\.whl$`, regexp.QuoteMeta(version.Release))
	require.Regexp(t, pattern, name)
	promised, err := strconv.Atoi(regexp.MustCompile(pattern).FindStringSubmatch(name)[1])
	require.NoError(t, err)
	for _, binary := range []string{"bin/shmemcc", "bin/shmemrun", "bin/shmem-info", "lib/libshmem.so.1", "lib/libshmem_utils.so"} {
		file, err := elf.Open(prefix.path(binary))
		require.NoError(t, err)
		defer file.Close()
		libraries, err := file.ImportedLibraries()
		require.NoError(t, err)
		for _, library := range libraries {
			assert.Regexp(t, `^(lib(c|m|dl|pthread|rt|resolv)|ld-linux[\w-]*)\.so\.\d+$`, library)
		}
		symbols, err := file.ImportedSymbols()
		require.NoError(t, err)
		isNewer := func(symbol elf.ImportedSymbol) bool {
			var minor int
			_, _ = fmt.Sscanf(symbol.Version, "GLIBC_2.%d", &minor) // one without a version stays 0
			return minor > promised
		}
		assert.False(t, slices.ContainsFunc(symbols, isNewer), binary)
	}
}

func TestBuildFromSourceSaysThatGoIsMissing(t *testing.T) {
	t.Parallel()
	python := harness.NeedSetuptools(t)
	source := t.TempDir()
	for _, name := range []string{"pyproject.toml", "setup.py", "README.md", "impl", "python"} {
		require.NoError(t, os.Symlink(filepath.Join(harness.Root(), name), filepath.Join(source, name)))
	}
	const script = "import setuptools.build_meta as backend; backend.build_wheel('.')"
	result := harness.Command{Args: []string{python, "-c", script}, Dir: source, Env: []string{"GO=absent-go"}}.Run(t)
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "goshmem: cannot find absent-go. A build from source needs Go")
	assert.NotContains(t, result.Stderr, "Traceback")
}
