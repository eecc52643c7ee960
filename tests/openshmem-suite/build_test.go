package suite

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

var (
	prefixFlag = flag.String("prefix", "", "absolute path of the include and lib folders to test (default: build)")
	cc         = flag.String("cc", "gcc", "C compiler, with options split at spaces")
	cxx        = flag.String("cxx", "g++", "C++ compiler, with options split at spaces")
	runner     = flag.String("runner", "", "command that each PE's program is handed to, such as qemu-aarch64")

	workshop string   // the folder of everything compiled
	products sync.Map // by file name, the function that makes it once
)

func TestMain(m *testing.M) {
	var err error
	if workshop, err = os.MkdirTemp("", "openshmem-suite"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(workshop)
	m.Run()
}

func inPrefix(name string) string {
	return filepath.Join(cmp.Or(*prefixFlag, filepath.Join(harness.Root(), "build")), name)
}

func emulator(name string) string { return inPrefix("lib/goshmem/emulator/" + name) }

// produce runs a compiler, unless an earlier test has asked for the same file, and returns the file's path.
func produce(t *testing.T, name, compiler string, arguments ...string) string {
	t.Helper()
	path := filepath.Join(workshop, name)
	words := slices.Concat(strings.Fields(compiler), arguments, []string{"-o", path})
	once, _ := products.LoadOrStore(name, sync.OnceValue(func() error {
		if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%q: %w\n%s", words, err, output)
		}
		return nil
	}))
	require.NoError(t, once.(func() error)())
	return path
}

// dialect is a way to spell typed routines.
type dialect struct {
	name     string
	compiler *string
	flags    []string
}

var (
	typed     = dialect{"typed", cc, []string{"-std=gnu11"}}
	generics  = dialect{"generic", cc, []string{"-std=c11", "-DSUITE_GENERIC"}}
	overloads = dialect{"overloaded", cxx, []string{"-x", "c++", "-std=c++11", "-DSUITE_GENERIC"}}
)

func (d dialect) options() []string {
	return slices.Concat(d.flags, []string{"-Wall", "-Wextra", "-Werror", "-Isupport", "-I" + inPrefix("include")})
}

func (d dialect) compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	return produce(t, d.name+"-"+strings.ReplaceAll(source, "/", "-")+".o", *d.compiler, slices.Concat(d.options(), flags, []string{"-c", source})...)
}

func linkWith(folder, library string) []string {
	return []string{"-L" + folder, "-Wl,-rpath," + folder, "-l" + library}
}

// build returns the executable of a file in programs. Only the support code, which holds the models, is worth optimising.
func build(t *testing.T, program string, d dialect, withDevice bool) string {
	t.Helper()
	name, inputs := program+"-"+d.name, []string{d.compile(t, "programs/"+program+".c")}
	for _, part := range []string{"suite", "transfer", "atomic", "watch", "group", "arithmetic", "collective"} {
		inputs = append(inputs, typed.compile(t, "support/"+part+".c", "-O2"))
	}
	if withDevice {
		name += "-device"
		inputs = slices.Concat(inputs, []string{typed.compile(t, "support/device.c", "-I"+emulator("include"))}, linkWith(emulator("lib64"), "ascendcl"))
	} else {
		inputs = append(inputs, typed.compile(t, "support/no_device.c"))
	}
	return produce(t, name, *d.compiler, slices.Concat(inputs, linkWith(inPrefix("lib"), "shmem"), []string{"-lm", "-pthread"})...)
}
