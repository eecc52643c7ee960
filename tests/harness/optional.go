package harness

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// trials holds shell code that succeeds only if a Debian package can be used. That its command is there proves little:
// MPI's wrappers come without their headers, and minimal systems have a man that only says so. No trial uses goshmem,
// so none can turn a fault of ours into a skip. Each runs in an empty folder.
var trials = map[string]string{
	"automake":            `echo 'AC_INIT(p,1) AM_INIT_AUTOMAKE' >configure.ac; aclocal; autoconf --version`,
	"clang":               builds("clang -fsyntax-only", "stdio.h", ""),
	"cmake":               `cmake --help-module GNUInstallDirs; ctest --version`,
	"environment-modules": `modulecmd sh --version`,
	"groff-base":          `echo .TH A 1 | groff -man -Tutf8`,
	"iproute2":            `ip -V; ss -V`,
	"libasan":             builds("gcc -fsanitize=address", "stdio.h", ""),
	"libmpich-dev":        builds("mpicc.mpich", "mpi.h", "MPI_Init(0, 0);"),
	"libopenmpi-dev":      builds("mpicc.openmpi", "mpi.h", "MPI_Init(0, 0);"),
	"libucx0":             loads("libucp.so.0"),
	"man-db":              `echo .TH A 1 >a.1; man --local-file a.1 | grep 'A(1)'`,
	"mpich":               `mpiexec.hydra --version; command -v hydra_pmi_proxy`,
	"openmpi-bin":         `mpirun.openmpi --version; ` + loads("libpmix.so.2"),
	"openssh-client":      `ssh -V`,
	"openssh-server":      `getent passwd sshd`, // without this user it refuses to start
	"pkg-config":          `pkg-config --version`,
	"python3":             `python3 -c 'import ctypes, multiprocessing'`,
}

func builds(compiler, header, statement string) string {
	return fmt.Sprintf(`printf '#include <%s>\nint main(void) { %s }\n' >a.c; %s a.c`, header, statement, compiler)
}

// loads has the loader look for a library and for all that it needs.
func loads(library string) string {
	return fmt.Sprintf(`echo 'int main(void) {}' >a.c; gcc a.c -Wl,--no-as-needed -l:%s; ./a.out`, library)
}

// verdicts holds for each package a function that runs its trial once.
var verdicts sync.Map

// Skip skips a test for want of something optional. CI provides everything, so there it fails the test.
func Skip(t testing.TB, missing string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI lacks %s", missing)
	}
	t.Skipf("needs %s", missing)
}

// Need returns the path of a command or file. It skips the test, naming the Debian package, if that is absent or the
// package fails its trial.
func Need(t testing.TB, commandOrFile, debianPackage string) string {
	t.Helper()
	path, err := find(commandOrFile)
	if err != nil {
		Skip(t, "the package "+debianPackage)
	}
	if trials[debianPackage] != "" {
		NeedPackage(t, debianPackage)
	}
	return path
}

func find(commandOrFile string) (string, error) {
	if !filepath.IsAbs(commandOrFile) {
		return exec.LookPath(commandOrFile)
	}
	_, err := os.Stat(commandOrFile)
	return commandOrFile, err
}

// NeedPackage skips the test, naming the package and the cause, if the package fails its trial.
func NeedPackage(t testing.TB, debianPackage string) {
	t.Helper()
	trial := trials[debianPackage]
	if trial == "" {
		t.Fatalf("the harness has no trial for the package %s", debianPackage)
	}
	verdict, _ := verdicts.LoadOrStore(debianPackage, sync.OnceValue(func() error { return try(trial, t.TempDir()) }))
	if err := verdict.(func() error)(); err != nil {
		Skip(t, fmt.Sprintf("the package %s (%v)", debianPackage, err))
	}
}

// NeedUCX skips a test whose jobs run over UCX if that is not installed.
func NeedUCX(t testing.TB) {
	t.Helper()
	NeedPackage(t, "libucx0")
}

// NeedNVCC returns the CUDA compilers that GOSHMEM_TEST_NVCC lists, the oldest first. It skips the test if there are none.
func NeedNVCC(t testing.TB) []string {
	t.Helper()
	compilers := filepath.SplitList(os.Getenv("GOSHMEM_TEST_NVCC"))
	if len(compilers) == 0 {
		Skip(t, "the paths of some CUDA compilers in GOSHMEM_TEST_NVCC")
	}
	return compilers
}

// NeedPython returns the interpreter that GOSHMEM_TEST_PYTHON names, or else python3. It skips the test, naming what is
// absent, unless that is Python 3.10 or later and has these modules.
func NeedPython(t testing.TB, modules ...string) string {
	t.Helper()
	python, err := exec.LookPath(cmp.Or(os.Getenv("GOSHMEM_TEST_PYTHON"), "python3"))
	if err != nil {
		Skip(t, fmt.Sprintf("Python (%v)", err))
	}
	// Importing them would take seconds.
	const listAbsent = `
import ctypes, importlib.util, sys
assert sys.version_info >= (3, 10), sys.version
print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)), sep=", ", end="")`
	absent, err := exec.Command(python, append([]string{"-c", listAbsent}, modules...)...).Output()
	if err != nil {
		Skip(t, fmt.Sprintf("Python 3.10 or later with ctypes, which %s is not. GOSHMEM_TEST_PYTHON names another", python))
	}
	if len(absent) > 0 {
		Skip(t, fmt.Sprintf("%s for %s. GOSHMEM_TEST_PYTHON names another Python", absent, python))
	}
	return python
}

// NeedSetuptools is NeedPython for a test that builds the Python package.
func NeedSetuptools(t testing.TB, modules ...string) string {
	t.Helper()
	python := NeedPython(t, append(modules, "setuptools")...)
	if exec.Command(python, "-c", "import setuptools.command.bdist_wheel").Run() != nil {
		Skip(t, "setuptools 70.1 or later for "+python)
	}
	return python
}

func try(trial, folder string) error {
	var complaints strings.Builder
	cmd := exec.Command("/bin/sh", "-ec", trial)
	cmd.Dir, cmd.Env, cmd.Stderr = folder, Environment(), &complaints
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("its trial ended with %w: %s", err, strings.TrimSpace(complaints.String()))
	}
	return nil
}
