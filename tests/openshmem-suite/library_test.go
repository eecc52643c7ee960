package suite

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func exports(t *testing.T) []string {
	return harness.PublicExports(t, harness.InPrefix("lib/libshmem.so"))
}

// without returns those of the names that are not among the others.
func without(names, others []string) []string {
	others = slices.Sorted(slices.Values(others))
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	})
}

func withTwins(names []string) (both []string) {
	for _, name := range names {
		both = append(both, name, "p"+name)
	}
	return both
}

func TestLibraryHasAVersionAndNeedsOnlyGlibc(t *testing.T) {
	library, err := elf.Open(harness.InPrefix("lib/libshmem.so"))
	require.NoError(t, err)
	defer library.Close()
	soname, err := library.DynString(elf.DT_SONAME)
	require.NoError(t, err)
	require.Regexp(t, `^libshmem\.so\.\d+$`, strings.Join(soname, " "))
	require.FileExists(t, harness.InPrefix("lib/"+soname[0]))
	needed, err := library.ImportedLibraries()
	require.NoError(t, err)
	require.Regexp(t, `^((lib(c|m|dl|pthread|rt|resolv)|ld-linux[\w-]*)\.so\.\d+ ?)+$`, strings.Join(needed, " "))
}

func TestLibraryExportsTheSpecification(t *testing.T) {
	required := strings.Fields(harness.Read(t, "testdata/openshmem-1.6-symbols.txt"))
	require.Len(t, required, 1788)
	require.Empty(t, without(withTwins(required), exports(t)))
}

func TestLibraryExportsOnlyWhatItsHeadersDeclare(t *testing.T) {
	headers, err := filepath.Glob(harness.InPrefix("include/*.h"))
	require.NoError(t, err)
	var declared []string
	for _, header := range headers {
		for _, match := range regexp.MustCompile(`(\w+)\(`).FindAllStringSubmatch(harness.Read(t, header), -1) {
			declared = append(declared, match[1])
		}
	}
	require.Empty(t, without(exports(t), declared))
}

// buildTracer makes a profiling library that replaces every routine by one that notes the call and passes it to the twin.
func buildTracer(t *testing.T) string {
	prototype := regexp.MustCompile(`(?m)^([\w ]+[ *])p(\w+)\((.*)\);$`)
	parameterName := regexp.MustCompile(`[ *](\w+),`)
	var source strings.Builder
	source.WriteString("#include \"tracer.h\"\n")
	for _, match := range prototype.FindAllStringSubmatch(harness.Read(t, harness.InPrefix("include/pshmem.h")), -1) {
		var arguments []string
		for _, parameter := range parameterName.FindAllStringSubmatch(match[3]+",", -1) {
			arguments = append(arguments, parameter[1])
		}
		fmt.Fprintf(&source, "%s(%s)(%s) { NOTE_CALL(); return p%[2]s(%[4]s); }\n", match[1], match[2], match[3], strings.Join(arguments, ", "))
	}
	path := filepath.Join(t.TempDir(), "tracer.c")
	require.NoError(t, os.WriteFile(path, []byte(source.String()), 0o600))
	return produce(t, "tracer.so", *harness.CC, "-shared", "-fPIC", "-w", "-Isupport", "-I"+harness.InPrefix("include"), path)
}

// The programs check their results as always, so this also shows that each routine can be replaced and that its twin works.
func TestProgramsCallEveryExport(t *testing.T) {
	log := filepath.Join(t.TempDir(), "calls")
	c := Configuration{PEs: 2, Env: []string{"CALL_LOG=" + log}, Flags: []string{"-x", "LD_PRELOAD=" + buildTracer(t)}}
	t.Run("programs", func(t *testing.T) { c.passAll(t, "2", allPrograms, typed) })
	c.endsWith(t, 5)
	// CANN's interface has tests of its own.
	ours := slices.DeleteFunc(exports(t), regexp.MustCompile(`^(aclshmem|util_get_ffts_config$)`).MatchString)
	require.Empty(t, without(ours, withTwins(strings.Fields(harness.Read(t, log)))))
}
