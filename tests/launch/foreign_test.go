package launch

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

const foreignMessage = "is linked to another OpenSHMEM library"

func TestProgramOfAnotherLibrary(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	build := func(name string, arguments ...string) string {
		path := filepath.Join(folder, name)
		harness.Command{Args: append([]string{"gcc", "-I", harness.Built(t, "include"), "-o", path}, arguments...)}.Run(t).RequireSuccess(t)
		return path
	}
	const hello, other = "testdata/hello.c", "testdata/other_library.c"
	shared := build("shared", hello, build("libother.so", "-shared", "-fPIC", other))
	static := build("static", hello, other)
	wrapper := writeFile(t, filepath.Join(folder, "wrapper"), "#!/bin/sh\nA=1 \"$@\"\nexit 0\n")
	for _, program := range []string{shared, static, build("stripped", "-s", hello, other)} {
		harness.Parallel(t, filepath.Base(program), func(t *testing.T) {
			for _, before := range [][]string{nil, {"env", "A=1"}, {wrapper}, {"sh", "-c", `exec "$0"`}} {
				requireOneLine(t, harness.Job(t, 3, nil, append(before, program)...).Run(t), 126, program+" "+foreignMessage)
			}
		})
	}
	harness.Parallel(t, "it is found while it runs, behind any wrapper", func(t *testing.T) {
		for program, library := range map[string]string{shared: " (libother.so),", static: ","} {
			job := script(t, 2, `echo forever | xargs `+program)
			requireOneLine(t, job.Run(t), 126, program+" "+foreignMessage+library)
		}
	})
	harness.Parallel(t, "a library of the same name", func(t *testing.T) {
		for _, name := range []string{"libshmem.so.0", "libshmem.so.1", "libshmem.so"} {
			program := build("same", hello, build(name, "-shared", "-fPIC", "-Wl,-soname,"+name, other), "-Wl,-rpath,$ORIGIN")
			requireOneLine(t, harness.Job(t, 2, nil, program).Run(t), 126, foreignMessage)
		}
		environment := []string{"LD_LIBRARY_PATH=" + harness.Built(t, "lib")}
		requireJob(t, 2, harness.Job(t, 2, environment, filepath.Join(folder, "same")).Run(t))
	})
	harness.Parallel(t, "on another host", func(t *testing.T) {
		job := shmemrun(t, "-H", "n01:2", "env", shared)
		job.Env = []string{mockShell(t)}
		requireOneLine(t, job.Run(t), 126, "on n01: "+shared+" "+foreignMessage)
	})
	harness.Parallel(t, "a job of one PE goes on", func(t *testing.T) {
		r := harness.Job(t, 1, nil, static).Run(t)
		requireJob(t, 1, r)
		requireOneLine(t, r, 0, foreignMessage)
	})
	harness.Parallel(t, "a preloaded library takes its place", func(t *testing.T) {
		r := harness.Job(t, 2, nil, "-x", "LD_PRELOAD="+harness.Built(t, "lib/libshmem.so"), shared).Run(t)
		requireJob(t, 2, r)
		assert.Empty(t, r.Stderr)
	})
	harness.Parallel(t, "other programs are left alone", func(t *testing.T) {
		for _, command := range [][]string{
			{"uname"}, {"sleep", "0.2"}, {"ls", static}, {"sh", "-c", "cksum " + static}, {wrapper, "ldd", shared},
			{harness.Built(t, "bin/shmem-info"), "--version"},
		} {
			assert.Empty(t, harness.Job(t, 2, nil, command...).Run(t).RequireSuccess(t).Stderr, command)
		}
	})
	harness.Parallel(t, "Open MPI's", func(t *testing.T) {
		program := filepath.Join(folder, "openmpi")
		compiler := harness.Need(t, "mpicc.openmpi", "libopenmpi-dev")
		harness.Command{Args: []string{compiler, hello, "-loshmem", "-o", program}}.Run(t).RequireSuccess(t)
		r := harness.Job(t, 2, nil, program).Run(t)
		requireOneLine(t, r, 126, foreignMessage+" (liboshmem.so")
		assert.Empty(t, r.Stdout)
	})
}
