package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB

	ending string
}

func (r *recorder) Skipf(format string, arguments ...any)  { r.end("skip: "+format, arguments) }
func (r *recorder) Fatalf(format string, arguments ...any) { r.end("fail: "+format, arguments) }

func (r *recorder) end(format string, arguments []any) {
	r.ending = fmt.Sprintf(format, arguments...)
	runtime.Goexit()
}

// endingOf calls Need with nothing remembered, and returns "" if the test would go on.
func endingOf(t *testing.T, command, debianPackage string) string {
	verdicts.Clear()
	defer verdicts.Clear()
	r := &recorder{TB: t}
	var test sync.WaitGroup
	test.Go(func() { Need(r, command, debianPackage) })
	test.Wait()
	return r.ending
}

// replace puts a script first in PATH.
func replace(t *testing.T, command, script string) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, command), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
}

func TestPackageThatIsHalfThereIsSkippedByName(t *testing.T) {
	for _, c := range []struct{ debianPackage, command, script, cause string }{
		{"libmpich-dev", "mpicc.mpich", `exec gcc -nostdinc "$@"`, "mpi.h"},
		{"libopenmpi-dev", "mpicc.openmpi", `echo 'int MPI_Init(int *, char ***);' >mpi.h; exec gcc -I. "$@"`, "undefined reference"},
		{"man-db", "man", "echo This system has no manual.", "exit status 1"},
		{"python3", "python3", "echo No module named ctypes >&2; exit 1", "No module named ctypes"},
	} {
		t.Run(c.debianPackage, func(t *testing.T) {
			replace(t, c.command, c.script)
			t.Setenv("LC_ALL", "C")
			t.Setenv("CI", "")
			ending := endingOf(t, c.command, c.debianPackage)
			assert.Contains(t, ending, "skip: needs the package "+c.debianPackage)
			assert.Contains(t, ending, c.cause)
			t.Setenv("CI", "true")
			assert.Contains(t, endingOf(t, c.command, c.debianPackage), "fail: CI lacks the package "+c.debianPackage)
		})
	}
}

func TestAbsentAndWholePackages(t *testing.T) {
	t.Setenv("CI", "")
	assert.Equal(t, "skip: needs the package absent", endingOf(t, "absent-command", "absent"))
	assert.Equal(t, "skip: needs the package absent", endingOf(t, "/absent/file.h", "absent"))
	replace(t, "pkg-config", "echo 1.8.1")
	assert.Empty(t, endingOf(t, "pkg-config", "pkg-config"))
}

func TestLibrariesAreTriedByLoadingThem(t *testing.T) {
	require.NoError(t, try(loads("libm.so.6"), t.TempDir()))
	assert.ErrorContains(t, try(loads("libabsent.so.0"), t.TempDir()), "libabsent.so.0")
}
