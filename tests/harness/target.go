package harness

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/stretchr/testify/require"
)

// These flags point the tests at another build, such as one for aarch64. The launcher is still the native one.
var (
	prefix = flag.String("prefix", "", "absolute path of the include and lib folders to test (default: build)")
	CC     = flag.String("cc", "gcc", "C compiler, with options split at spaces")
	CXX    = flag.String("cxx", "g++", "C++ compiler, with options split at spaces")
	Runner = flag.String("runner", "", "command that each PE's program is handed to, such as qemu-aarch64")
)

// InPrefix returns the path of a file of the build under test.
func InPrefix(name string) string {
	return filepath.Join(cmp.Or(*prefix, filepath.Join(Root(), "build")), name)
}

// compileCommand builds a source for the build under test. Only the native build has wrappers that can run.
func compileCommand(t testing.TB, source string) []string {
	t.Helper()
	wrapper, compiler := "bin/shmemcc", *CC
	if filepath.Ext(source) == ".cpp" {
		wrapper, compiler = "bin/shmemc++", *CXX
	}
	if *prefix == "" {
		return []string{Built(t, wrapper), source}
	}
	lib := InPrefix("lib")
	return append(strings.Fields(compiler), source, "-I"+InPrefix("include"), "-L"+lib, "-Wl,-rpath,"+lib, "-lshmem")
}

// runnable returns the program, or a script that hands it to the runner.
func runnable(t testing.TB, program string) string {
	t.Helper()
	if *Runner == "" {
		return program
	}
	script := fmt.Sprintf("#!/bin/sh\nexec %s \"$@\"\n", shellquote.Join(append(strings.Fields(*Runner), program)...))
	require.NoError(t, os.WriteFile(program+".sh", []byte(script), 0o700))
	return program + ".sh"
}
