package suite

import (
	"fmt"
	"io/fs"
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
	workshop string   // the folder of everything compiled
	products sync.Map // by file name, the function that makes it once
)

// Main runs a package's tests, which share what they compile, and returns their status.
func Main(run func() int) int {
	var err error
	if workshop, err = os.MkdirTemp("", "openshmem-suite"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(workshop)
	return run()
}

// sourceFolder is where the compilers run, so that another package can build the programs too.
func sourceFolder() string { return filepath.Join(harness.Root(), "tests/openshmem-suite") }

func emulator(name string) string { return harness.InPrefix("lib/goshmem/emulator/" + name) }

// produce runs a compiler, unless an earlier test has asked for the same file, and returns the file's path.
func produce(t *testing.T, name, compiler string, arguments ...string) string {
	t.Helper()
	path := filepath.Join(workshop, name)
	words := slices.Concat(strings.Fields(compiler), arguments, []string{"-o", path})
	once, _ := products.LoadOrStore(name, sync.OnceValue(func() error {
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Dir = sourceFolder()
		if output, err := cmd.CombinedOutput(); err != nil {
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
	typed     = dialect{"typed", harness.CC, []string{"-std=gnu11"}}
	generics  = dialect{"generic", harness.CC, []string{"-std=c11", "-DSUITE_GENERIC"}}
	overloads = dialect{"overloaded", harness.CXX, []string{"-x", "c++", "-std=c++11", "-DSUITE_GENERIC"}}
)

func (d dialect) options() []string {
	return slices.Concat(d.flags, []string{"-Wall", "-Wextra", "-Werror", "-Isupport", "-I" + harness.InPrefix("include")})
}

func (d dialect) compile(t *testing.T, source string, flags ...string) string {
	t.Helper()
	return produce(t, d.name+"-"+strings.ReplaceAll(source, "/", "-")+".o", *d.compiler, slices.Concat(d.options(), flags, []string{"-c", source})...)
}

func linkWith(folder, library string) []string {
	return []string{"-L" + folder, "-Wl,-rpath," + folder, "-l" + library}
}

// objects compiles a program: the folder of that name, or else the file in programs. Only models are worth optimising.
func objects(t *testing.T, program string, d dialect) (paths []string) {
	t.Helper()
	sources, err := fs.Glob(os.DirFS(sourceFolder()), program+"/*.c")
	require.NoError(t, err)
	if len(sources) == 0 {
		return []string{d.compile(t, "programs/"+program+".c")}
	}
	for _, source := range sources {
		paths = append(paths, d.compile(t, source, "-O2"))
	}
	return paths
}

// build returns a program's executable.
func build(t *testing.T, program string, d dialect, withDevice bool) string {
	t.Helper()
	name, inputs := program+"-"+d.name, objects(t, program, d)
	for _, part := range []string{"suite", "transfer", "atomic", "watch", "group", "arithmetic", "collective"} {
		inputs = append(inputs, typed.compile(t, "support/"+part+".c", "-O2"))
	}
	if withDevice {
		name += "-device"
		inputs = slices.Concat(inputs, []string{typed.compile(t, "support/device.c", "-I"+emulator("include"))}, linkWith(emulator("lib64"), "ascendcl"))
	} else {
		inputs = append(inputs, typed.compile(t, "support/no_device.c"))
	}
	return produce(t, name, *d.compiler, slices.Concat(inputs, linkWith(harness.InPrefix("lib"), "shmem"), []string{"-lm", "-pthread"})...)
}
