package ascend

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

const (
	publishing = "ACLEMU_ALLOW=fixed-address"
	asAscendC  = "-D__CCE_AICORE__"
	imitation  = "--cann-headers=programs/imitation"
)

func TestStandInKernel(t *testing.T) {
	t.Parallel()
	program := compile(t, "kernels.c")
	env := []string{publishing, "SHMEM_CYCLE_PROF_PE=0"}
	for _, pes := range []int{1, 2, 3, 8} {
		t.Run(fmt.Sprint(pes, " PEs"), func(t *testing.T) { assert.Empty(t, pass(t, pes, env, program, freeAddress(t)).Stderr) })
	}
	t.Run("IPC keys", func(t *testing.T) {
		assert.Empty(t, pass(t, 3, append(env, "SHMEM_DEVICE_SHARING=ipc"), program, freeAddress(t)).Stderr)
	})

	for name, c := range map[string]struct{ setting, warning string }{
		"two servers": {"ACLEMU_DEVICES=4", "kernels on PEs 0-3 cannot reach every PE.* PE 0 has not mapped PEs 1,3, because only the servers.* Keep each kernel"},
		"RoCE alone":  {"ENGINES=4", "kernels cannot reach any other PE.*ACLSHMEM_DATA_OP_ROCE alone.* Add ACLSHMEM_DATA_OP_MTE"},
	} {
		t.Run(name, func(t *testing.T) {
			result := pass(t, 4, []string{publishing, c.setting}, program, "unmapped")
			assert.Regexp(t, "^aclshmem: PE 0: warning: "+c.warning+".*\n$", result.Stderr)
		})
	}
}

func wrapper(t *testing.T, arguments ...string) harness.Result {
	t.Helper()
	return harness.Command{Args: append([]string{harness.Built(t, "bin/shmemc++"), "--emulate-npu"}, arguments...)}.Run(t)
}

func TestRecipeForKernels(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	object := func(name string, flags ...string) string {
		path := filepath.Join(folder, fmt.Sprint(name, len(flags), ".o"))
		flags = append(flags, imitation, "-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-c", "programs/recipe/"+name+".cpp", "-o", path)
		wrapper(t, flags...).RequireSuccess(t)
		return path
	}
	kernel, host := object("kernel", asAscendC, "--cann"), object("host")
	for _, main := range []string{object("main"), object("main", asAscendC)} {
		wrapper(t, kernel, host, main, "-o", main+".program").RequireSuccess(t)
		assert.Empty(t, pass(t, 3, []string{publishing}, main+".program").Stderr)
	}
}

func TestCANNHeadersAreFoundInAnInstallation(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	root := filepath.Join(home, "shmem")
	require.NoError(t, os.CopyFS(root, os.DirFS("programs/imitation")))
	folders := strings.Fields(wrapper(t, "--cann-headers="+home, "--showme:incdirs").RequireSuccess(t).Stdout)
	assert.Equal(t, []string{
		harness.Built(t, "include/ascendc"), root + "/include", root + "/src/device", root + "/src/device_simt", root + "/src", harness.Built(t, "include"),
	}, folders[:6])
}

func TestMistakesWithTheRecipeAreExplained(t *testing.T) {
	t.Parallel()
	const kernel, theirs = "programs/recipe/kernel.cpp", "-Iprograms/imitation/include"
	for name, c := range map[string]struct {
		arguments []string
		message   string // none if it compiles
	}{
		"our headers":            {[]string{asAscendC, kernel}, "kernels need CANN SHMEM's own headers"},
		"ours in front":          {[]string{asAscendC, "--cann", theirs, kernel}, "kernels need CANN SHMEM's own headers"},
		"host code on ours":      {[]string{asAscendC, "--cann", "programs/aliases.cpp"}, ""},
		"release 1.5":            {[]string{asAscendC, imitation, "-DENGINE_COUNT=3", kernel}, ""},
		"release 1.3":            {[]string{imitation, "-DATTRIBUTES_END=", "programs/recipe/host.cpp"}, "aclshmemx_init_attr_t is not as goshmem expects"},
		"another state":          {[]string{asAscendC, imitation, "-DPE_LIMIT=1024", kernel}, "aclshmem_device_host_state_t is not as goshmem expects"},
		"another end of it":      {[]string{asAscendC, imitation, "-DENGINE_COUNT=5", kernel}, "profs is not as goshmem expects"},
		"C":                      {[]string{imitation, "-xc", "programs/standard.c"}, "C++ only"},
		"OpenSHMEM's came first": {[]string{imitation, "-DSHMEM_NO_ACLSHMEM", "-include", "shmemx.h", kernel}, "include <openshmem.h> before"},
		"no folder":              {[]string{"--cann-headers", kernel}, "Write --cann-headers=FOLDER"},
		"the wrong folder":       {[]string{imitation + "/include", kernel}, "Name the top folder"},
	} {
		result := wrapper(t, slices.Concat([]string{"-fsyntax-only"}, c.arguments)...)
		assert.Equal(t, c.message == "", result.Status == 0, "%s: %v", name, result)
		assert.Contains(t, result.Stderr, c.message, name)
	}
}
