// These tests install what make built, move it, and use it as a new user would.
package packaging_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/version"
	"goshmem/tests/harness"
)

// runMake leaves the build as it is, since other tests are using it. The strict umask is one that root may have.
func runMake(t *testing.T, arguments ...string) harness.Result {
	t.Helper()
	harness.Built(t, "bin/shmemrun")
	words := []string{"sh", "-c", `umask 077 && exec make --old-file=all "$@"`, "make"}
	return harness.Command{Args: append(words, arguments...), Dir: harness.Root(), Env: []string{"MAKEFLAGS=", "DESTDIR="}}.Run(t)
}

func run(t *testing.T, env []string, arguments ...string) string {
	t.Helper()
	return harness.Command{Args: arguments, Env: append(env, "LD_LIBRARY_PATH=")}.Run(t).RequireSuccess(t).Stdout
}

// files lists all but the folders below root.
func files(t *testing.T, root string) (names []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// installation is the root of an installed tree.
type installation string

func (i installation) path(name string) string { return filepath.Join(string(i), name) }

func (i installation) requireRing(t *testing.T, program string) {
	t.Helper()
	require.Equal(t, "8 PEs, sum 28\n", run(t, nil, i.path("bin/oshrun"), "-np", "8", program))
	require.Contains(t, run(t, nil, "ldd", program), "libshmem.so.1 => "+string(i))
}

func TestMovedInstallation(t *testing.T) {
	t.Parallel()
	stage := filepath.Join(t.TempDir(), `it's a "stage"`)
	runMake(t, "install", "DESTDIR="+stage, "PREFIX=/opt/first place").RequireSuccess(t)
	moved := installation(filepath.Join(t.TempDir(), "second place"))
	require.NoError(t, os.Rename(filepath.Join(stage, "opt/first place"), string(moved)))
	require.Empty(t, files(t, stage))

	for name, check := range map[string]func(*testing.T){
		"files": moved.checkFiles, "wrapper": moved.checkWrapper, "emulator": moved.checkEmulator,
		"pkg-config": moved.checkPkgConfig, "CMake": moved.checkCMake, "module": moved.checkModule,
		"NVSHMEM on the emulator": moved.checkGPUEmulator, "NVSHMEM by the wrapper": moved.checkNVCCWrapper,
		"NVSHMEM_HOME": moved.checkNVSHMEMHome, "NVSHMEM by CMake": moved.checkNVSHMEMPackage,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t)
		})
	}
}

func (i installation) checkFiles(t *testing.T) {
	names := files(t, string(i))
	for _, command := range []string{
		"shmemcc", "shmemc++", "shmemcxx", "shmemCC", "shmemfort", "shmemrun", "shmem-info",
		"oshcc", "oshc++", "oshcxx", "oshCC", "oshfort", "oshrun",
	} {
		assert.Subset(t, names, []string{"bin/" + command, "share/man/man1/" + command + ".1"})
	}
	assert.Subset(t, names, []string{"share/doc/goshmem/README.md", "share/doc/goshmem/docs/install.md"})
	assert.Equal(t, files(t, harness.Built(t, "share/man")), files(t, i.path("share/man")))
	assert.Equal(t, files(t, filepath.Join(harness.Root(), "include")), files(t, i.path("include")))
	for _, folder := range []string{nvshmemPrefix, "lib/goshmem/gpu-emulator"} {
		assert.Equal(t, files(t, harness.Built(t, folder)), files(t, i.path(folder)))
	}

	// Anything more on the loader's path could hide the real Ascend runtime, or NVIDIA's libraries.
	loadable := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return filepath.Dir(name) != "lib" })
	assert.Equal(t, []string{"lib/aclshmem_bootstrap_config_store.so", "lib/libshmem.so", "lib/libshmem.so.1", "lib/libshmem_utils.so"}, loadable)

	root, err := os.OpenRoot(string(i)) // refuses a link that leads outside
	require.NoError(t, err)
	defer root.Close()
	for _, name := range names {
		file, err := root.Stat(name)
		require.NoError(t, err)
		assert.Contains(t, []fs.FileMode{0o644, 0o755}, file.Mode(), name)
		folder, err := root.Stat(filepath.Dir(name))
		require.NoError(t, err)
		assert.Equal(t, fs.FileMode(0o755), folder.Mode().Perm(), "the folder of %s", name)
	}
}

func (i installation) checkWrapper(t *testing.T) {
	for wrapper, source := range map[string]string{"bin/shmemcc": "testdata/ring.c", "bin/oshc++": "testdata/ring.cpp"} {
		program := filepath.Join(t.TempDir(), "ring")
		run(t, nil, i.path(wrapper), source, "-o", program)
		i.requireRing(t, program)
	}
}

func (i installation) checkEmulator(t *testing.T) {
	program := filepath.Join(t.TempDir(), "device")
	run(t, nil, i.path("bin/shmemcc"), "--cann", "--emulate-npu", "testdata/device.c", "-Wl,--no-as-needed", "-lshmem_utils", "-o", program)
	require.Equal(t, "found a device\n", run(t, nil, i.path("bin/shmemrun"), "--emulate-npu", "-np", "1", program))
}

func (i installation) checkPkgConfig(t *testing.T) {
	pkgConfig, env := harness.Need(t, "pkg-config", "pkg-config"), []string{"PKG_CONFIG_PATH=" + i.path("lib/pkgconfig")}
	require.Equal(t, version.Release+"\n", run(t, env, pkgConfig, "--modversion", "shmem"))
	flags, err := shellquote.Split(run(t, env, pkgConfig, "--cflags", "--libs", "shmem"))
	require.NoError(t, err)
	for compiler, source := range map[string]string{"gcc": "testdata/ring.c", "g++": "testdata/ring.cpp"} {
		program := filepath.Join(t.TempDir(), "ring")
		run(t, nil, append([]string{compiler, source, "-o", program}, flags...)...)
		i.requireRing(t, program)
	}
}

func (i installation) checkCMake(t *testing.T) {
	cmake, build, installed := harness.Need(t, "cmake", "cmake"), t.TempDir(), t.TempDir()
	run(t, nil, cmake, "-S", "testdata", "-B", build, "-DCMAKE_PREFIX_PATH="+string(i), "-DCMAKE_INSTALL_PREFIX="+installed,
		"-DSHMEM_CANN_HEADERS="+filepath.Join(harness.Root(), "tests/ascend/programs/imitation"))
	run(t, []string{"MAKEFLAGS=", "DESTDIR="}, cmake, "--build", build, "--target", "install")
	require.Contains(t, run(t, nil, "ctest", "--test-dir", build, "--verbose"), "8 PEs, sum 28")
	i.requireRing(t, filepath.Join(installed, "bin/ring-c"))
	i.requireRing(t, filepath.Join(installed, "bin/ring-cpp"))
	require.Equal(t, "found a device\n", run(t, nil, filepath.Join(installed, "bin/device")))
}

// checkModule reaches the module file through a link and has the commands last in PATH, as with the .deb and the .rpm.
func (i installation) checkModule(t *testing.T) {
	modulecmd, folder := harness.Need(t, "modulecmd", "environment-modules"), t.TempDir()
	require.NoError(t, os.Symlink(i.path("share/modulefiles/goshmem"), filepath.Join(folder, "goshmem")))
	script := `eval "$("$0" sh load goshmem)" && echo "${PATH%%:*}" && echo "${PKG_CONFIG_PATH%%:*}" && echo "${CMAKE_PREFIX_PATH%%:*}" &&
		echo "$MANPATH"`
	require.Equal(t, i.path("bin")+"\n"+i.path("lib/pkgconfig")+"\n"+string(i)+"\n"+i.path("share/man")+":\n",
		run(t, []string{"MANPATH=", "MODULEPATH=" + folder, "PATH=" + os.Getenv("PATH") + ":" + i.path("bin")}, "sh", "-c", script, modulecmd))
}

func TestUninstallLeavesOtherFiles(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "bin"), 0o755))
	for _, name := range []string{"bin/oshcc", "bin/other"} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), nil, 0o644))
	}
	refusal := runMake(t, "uninstall", "PREFIX="+root)
	require.NotZero(t, refusal.Status)
	require.Contains(t, refusal.Stderr, "holds no goshmem")
	require.Len(t, files(t, root), 2)

	runMake(t, "install", "DESTDIR="+filepath.Dir(root), "prefix=/"+filepath.Base(root)).RequireSuccess(t)
	runMake(t, "uninstall", "PREFIX="+root).RequireSuccess(t)
	require.Equal(t, []string{"bin/other"}, files(t, root))
}

func TestUnusablePrefixIsRefused(t *testing.T) {
	t.Parallel()
	stage := t.TempDir()
	for prefix, message := range map[string]string{"": "PREFIX is empty", "/a:b": "colon", "/opt\r": "DOS line ends"} {
		result := runMake(t, "install", "DESTDIR="+stage, "PREFIX="+prefix)
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, message)
	}
	assert.Empty(t, files(t, stage))
}
