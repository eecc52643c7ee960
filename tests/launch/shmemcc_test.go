package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/version"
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

func runWrapper(t *testing.T, name string, arguments ...string) harness.Result {
	t.Helper()
	return harness.Command{Args: append([]string{harness.Built(t, "bin/"+name)}, arguments...)}.Run(t)
}

func TestWrapperNames(t *testing.T) {
	t.Parallel()
	for name, compiler := range map[string]string{
		"shmemcc": "gcc", "shmemc++": "g++", "shmemcxx": "g++", "shmemCC": "g++",
		"oshcc": "gcc", "oshc++": "g++", "oshcxx": "g++", "oshCC": "g++",
	} {
		assert.Equal(t, harness.Result{Stdout: compiler + "\n"}, runWrapper(t, name, "--showme:command"), name)
	}
	for _, name := range []string{"oshfort", "shmemfort"} {
		requireOneLine(t, runWrapper(t, name, "a.f90"), 1, "no Fortran interface")
	}
}

func TestWrapperQueries(t *testing.T) {
	t.Parallel()
	include, lib, emulator := harness.Built(t, "include"), harness.Built(t, "lib"), harness.Built(t, "lib/goshmem/emulator")
	compile := "-I" + include
	link := "-L" + lib + " -Wl,-rpath," + lib + " -Wl,--push-state,--no-as-needed -lshmem -Wl,--pop-state -lm"
	for arguments, want := range map[string]string{
		"-showme":                       "gcc " + compile + " " + link,
		"-show -O2 a.c":                 "gcc " + compile + " -O2 a.c " + link,
		"-link-info":                    "gcc " + compile + " " + link,
		"-link_info":                    "gcc " + compile + " " + link,
		"-compile-info":                 "gcc " + compile,
		"-compile_info a.c":             "gcc " + compile + " a.c",
		"-showme:compile":               compile,
		"-show-compile-info":            compile,
		"-showme:link":                  link,
		"-show-link-info":               link,
		"-showme:incdirs":               include,
		"-showme:incdirs --cann":        include + "/cann " + include,
		"-showme:libdirs":               lib,
		"-showme:libdirs --emulate-npu": lib + " " + emulator + "/lib64",
		"-showme:libs":                  "shmem m",
		"-showme:libs --emulate-npu":    "shmem ascendcl m",
		"-showme:version":               "oshcc: goshmem " + version.Release + " (Language: C)",
		"-show -c a.c -o -showme:libs":  "gcc " + compile + " -c a.c -o -showme:libs",
	} {
		for _, dash := range []string{"", "-"} {
			assert.Equal(t, harness.Result{Stdout: want + "\n"}, runWrapper(t, "oshcc", strings.Fields(dash+arguments)...), dash+arguments)
		}
	}
	assert.Contains(t, runWrapper(t, "oshcxx", "--showme:version").Stdout, "(Language: C++)")
	assert.Contains(t, runWrapper(t, "oshcxx", "-showme:help").RequireSuccess(t).Stdout, "--showme:libdirs")
	for _, unknown := range []string{"--showme:", "-showme=link", "--showme:libs\r"} {
		requireOneLine(t, runWrapper(t, "oshcc", unknown), 1, "--showme:help")
	}
}

func TestProgramBuildsFromTheQueries(t *testing.T) {
	t.Parallel()
	project(t, map[string]string{}, `build() {
			$($1 --showme:command) -I$($1 --showme:incdirs) $2 -o $3 \
				-L$($1 --showme:libdirs) -Wl,-rpath,$($1 --showme:libdirs) $(printf ' -l%s' $($1 --showme:libs))
		}
		build oshcc a.c a
		build oshcxx b.cpp b`)
}

func TestStaticLinkIsRefused(t *testing.T) {
	t.Parallel()
	for _, arguments := range []string{"-static a.c", "a.o --static", "-static-pie a.c", "-static --showme:link"} {
		requireOneLine(t, runWrapper(t, "oshcc", strings.Fields(arguments)...), 1, "shared library only")
	}
	inSetting := harness.Command{Args: []string{harness.Built(t, "bin/oshcc"), "a.c"}, Env: []string{"SHMEM_CC=gcc -static"}}
	requireOneLine(t, inSetting.Run(t), 1, "-static in SHMEM_CC")

	// These leave the library shared.
	project(t, map[string]string{}, `oshcc -static -c a.c; oshcc a.o -o a; shmemcxx -static-libstdc++ -static-libgcc b.cpp -o b`)
}
