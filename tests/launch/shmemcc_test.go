package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// hello is C and C++, and needs the maths library.
const hello = `#include <math.h>
#include <shmem.h>
#include <stdio.h>
int main(void) {
    shmem_init();
    printf("PE %d of %.0f\n", shmem_my_pe(), exp(log(shmem_n_pes())));
    shmem_finalize();
}
`

// project writes the sources and some build files, and runs shell code there with the commands on the path.
func project(t *testing.T, files map[string]string, code string) {
	folder := t.TempDir()
	files["a.c"], files["b.cpp"] = hello, "#include <iostream>\n"+hello
	for name, content := range files {
		writeFile(t, filepath.Join(folder, name), content)
	}
	harness.Command{
		Args: []string{"sh", "-ec", code}, Dir: folder, Env: []string{"PATH=" + harness.Built(t, "bin") + ":" + os.Getenv("PATH")},
	}.Run(t).RequireSuccess(t)
	for _, program := range []string{"a", "b"} {
		requireJob(t, 2, harness.Job(t, 2, nil, filepath.Join(folder, program)).Run(t))
	}
}

func TestBuildSystems(t *testing.T) {
	t.Parallel()
	harness.Parallel(t, "by hand", func(t *testing.T) {
		project(t, map[string]string{"all.h": "#include <shmem.h>\n"}, `oshcc -v; oshcc all.h; oshcc -x c-header a.c -o a.gch
			oshcc -Werror -c a.c; gcc a.o -o a $(oshcc --showme:link); oshCC -x c++ - -o b < b.cpp`)
	})
	harness.Parallel(t, "CMake", func(t *testing.T) {
		harness.Need(t, "cmake", "cmake")
		project(t, map[string]string{
			"CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(p C CXX)\nadd_executable(a a.c)\nadd_executable(b b.cpp)\n",
		}, "CC=oshcc CXX=oshc++ cmake . && make")
	})
	harness.Parallel(t, "autotools", func(t *testing.T) {
		harness.Need(t, "automake", "automake")
		project(t, map[string]string{
			"configure.ac": "AC_INIT([p],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_PROG_CXX\n" +
				"AC_CHECK_FUNC([shmem_init],,[AC_MSG_ERROR([no library])])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
			"Makefile.am": "bin_PROGRAMS = a b\na_SOURCES = a.c\nb_SOURCES = b.cpp\n",
		}, "aclocal; autoconf; automake --add-missing; CC=shmemcc CXX=shmemc++ ./configure; make")
	})
}

func TestWrapperOptions(t *testing.T) {
	t.Parallel()
	run := func(env, arguments string) harness.Result {
		return harness.Command{Args: append([]string{harness.Built(t, "bin/shmemcc")}, strings.Fields(arguments)...), Env: []string{env}}.Run(t)
	}
	include, emulator := harness.Built(t, "include"), harness.Built(t, "lib/goshmem/emulator")
	assert.Equal(t, "cc -O1 -I"+include+"/cann -I"+include+" -c a.c\n", run("SHMEM_CC=cc -O1", "--showme --cann -c a.c").Stdout)
	shown := run("SHMEM_TIMEOUT=bad", "--emulate-npu --showme a.c").RequireSuccess(t).Stdout
	require.Subset(t, strings.Fields(shown), []string{"-I" + emulator + "/include", "-Wl,-rpath," + emulator + "/lib64", "-lascendcl", "-lshmem", "-lm"})
	requireOneLine(t, run("SHMEM_CC=absent-cc", "a.c"), 1, "SHMEM_CC")
	requireOneLine(t, run("SHMEM_CC="+harness.Built(t, "bin/oshcc"), "a.c"), 1, "runs this wrapper again")
	requireOneLine(t, run("A=1", "--showme:all"), 1, "--showme:link")
}
