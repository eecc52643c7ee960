package suite

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func checkSyntax(t *testing.T, compiler, standard, header string, flags ...string) harness.Result {
	t.Helper()
	language := []string{"-x", "c", "-Wstrict-prototypes"}
	if strings.Contains(standard, "++") {
		language = []string{"-x", "c++", "-Wzero-as-null-pointer-constant", "-Wold-style-cast"}
	}
	return harness.Command{Args: slices.Concat([]string{
		harness.Need(t, compiler, compiler), "-fsyntax-only", "-std=" + standard, "-I" + harness.InPrefix("include"), "-DHEADER=<" + header + ">",
		"-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Wundef", "-Werror",
	}, language, flags, []string{"testdata/headers.c"})}.Run(t)
}

func TestHeadersCompileWithoutWarning(t *testing.T) {
	for _, compiler := range []string{"gcc", "clang"} {
		for _, standard := range []string{"c99", "c11", "c17", "c++11", "c++14", "c++17", "c++20"} {
			t.Run(compiler+"/"+standard, func(t *testing.T) {
				t.Parallel()
				checkSyntax(t, compiler, standard, "pshmem.h").RequireSuccess(t)
			})
		}
	}
}

func TestEachHeaderStandsAlone(t *testing.T) {
	for _, header := range []string{"shmem.h", "shmemx.h", "mpp/shmem.h", "mpp/shmemx.h", "mpp/pshmem.h"} {
		checkSyntax(t, "gcc", "c11", header).RequireSuccess(t)
	}
}

func TestGenericsRefuseOtherTypes(t *testing.T) {
	for _, standard := range []string{"c11", "c++11"} {
		for _, context := range []string{"", "contexts[0],"} {
			result := checkSyntax(t, "gcc", standard, "shmem.h", "-w", "-DCONTEXT="+context)
			require.NotZero(t, result.Status)
			require.Contains(t, result.Stderr, "shmem_atomic_inc")
		}
	}
}

func TestEveryGenericCompilesUnderClang(t *testing.T) {
	for _, d := range []dialect{generics, overloads} {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			arguments := append([]string{harness.Need(t, "clang", "clang"), "-fsyntax-only"}, d.options()...)
			for _, program := range typedPrograms {
				arguments = append(arguments, "programs/"+program+".c")
			}
			harness.Command{Args: arguments}.Run(t).RequireSuccess(t)
		})
	}
}
