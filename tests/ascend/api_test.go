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

// The programs are linked lazily and take no routine's address, so the loader's log of bindings shows what they called.
func TestEveryRoutine(t *testing.T) {
	t.Parallel()
	programs := map[string]string{}
	for _, name := range []string{"rma", "waits", "streams", "management", "startup", "logging", "mistakes"} {
		programs[name] = compile(t, name+".c", "-Wl,-z,lazy")
	}
	exported := slices.DeleteFunc(harness.Exports(t, harness.Built(t, "lib/libshmem.so")), func(name string) bool {
		return !strings.HasPrefix(name, "aclshmem") && !strings.HasPrefix(name, "util_")
	})
	require.Len(t, exported, 350)
	certificates := newCertificates(t)

	for _, pes := range []int{2, 3, 8} {
		t.Run(fmt.Sprint(pes, " devices"), func(t *testing.T) {
			folder, port := t.TempDir(), freePorts(t, 3)
			env := []string{
				"LD_DEBUG=bindings", "LD_DEBUG_OUTPUT=" + filepath.Join(folder, "bindings"), "SHMEM_CYCLE_PROF_PE=1",
				"SHMEM_UID_SOCK_IFNAME=lo", fmt.Sprintf("SHMEM_INSTANCE_PORT_RANGE=%d:%d", port, port+2),
			}
			for _, name := range []string{"rma", "waits", "streams"} {
				assert.Empty(t, pass(t, pes, env, programs[name]).Stderr, name)
			}
			profile := pass(t, pes, env, programs["management"]).Stdout
			assert.Equal(t, []string{"5.000"}, captures(`(?m)^3 +5 +1000 +4 +(.*)$`, profile), "1000 cycles at 50 MHz in 4 runs")
			pass(t, pes, env, programs["logging"])
			pass(t, pes, env, programs["startup"], "id", folder)
			pass(t, pes, env, programs["startup"], "instances")
			pass(t, pes, env, programs["startup"], "tls", freeAddress(t), certificates.info, certificates.key, "drowssap")
			assert.Equal(t, 42, run(t, pes, env, programs["mistakes"], "global exit").Status)

			logs, err := filepath.Glob(filepath.Join(folder, "bindings.*"))
			require.NoError(t, err)
			uncalled := slices.Clone(exported)
			for _, path := range logs {
				log, err := os.ReadFile(path)
				require.NoError(t, err)
				_, running, _ := strings.Cut(string(log), "transferring control")
				called := captures("symbol `((?:aclshmem|util_)\\w+)'", running)
				uncalled = slices.DeleteFunc(uncalled, func(name string) bool { return slices.Contains(called, name) })
			}
			assert.Empty(t, uncalled)
		})
	}

	for route, env := range map[string][]string{
		"RoCE engine": {"ENGINES=4"}, "TCP": {"SHMEM_TRANSPORT=tcp", "ENGINES=5"}, "IPC keys": {"SHMEM_DEVICE_SHARING=ipc"},
		"checking mode": {"SHMEM_CHECK=1"},
	} {
		t.Run(route, func(t *testing.T) {
			for _, name := range []string{"rma", "streams", "management"} {
				pass(t, 2, append(env, "SHMEM_CYCLE_PROF_PE=1"), programs[name])
			}
		})
	}
}

func TestStandardRoutinesOnTheDeviceHeap(t *testing.T) {
	t.Parallel()
	program := compile(t, "standard.c")
	for _, order := range []string{"Aa", "As", "SAas", "SAsa", "ASsa", "ASas", "SAaAas", "AaSsAa"} {
		t.Run(order, func(t *testing.T) { assert.Empty(t, pass(t, 3, nil, program, order).Stderr) })
	}
}

func TestALargeTransferIsOneCopy(t *testing.T) {
	t.Parallel()
	pass(t, 2, nil, compile(t, "counters.c"))
}

func TestCANNsAliases(t *testing.T) {
	t.Parallel()
	pass(t, 2, nil, compile(t, "aliases.cpp", "--cann", "-std=c++11", "-pedantic"))
}

func TestHeaders(t *testing.T) {
	t.Parallel()
	const attributes = `aclshmemx_init_attr_t attributes = ACLSHMEMX_INIT_ATTR_INITIALIZER;
		aclshmemx_uniqueid_t id = ACLSHMEM_UNIQUEID_INITIALIZER;
		int start(void) { return shmem_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attributes); }`
	const result = "int end(void) { return shmem_finalize(); }"
	for _, c := range []struct {
		name, flag, source string
		compiles           bool
	}{
		{"the harmless aliases are there", "-O0", attributes, true},
		{"the standard's names keep their meaning", "-O0", result, false},
		{"unless CANN's are asked for", "--cann", attributes + result, true},
		{"common names stay free", "-O0", "int Result, NBI, ALIGN_UP;\n#define DEFAULT_TIMEOUT 5\n", true},
		{"the rest can be freed", "-DSHMEM_NO_ACLSHMEM", "int HOST_SIDE, DEFAULT_TIMEOUT;", true},
	} {
		for language, standard := range map[string]string{"c": "-std=c99", "c++": "-std=c++11"} {
			compiled := harness.Command{
				Args:  []string{harness.Built(t, "bin/shmemcc"), c.flag, standard, "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", language, "-"},
				Stdin: "#include \"shmem.h\"\n" + c.source + "\n",
			}.Run(t)
			assert.Equal(t, c.compiles, compiled.Status == 0, "%s, in %s: %s", c.name, language, compiled)
		}
	}
}

func TestLog(t *testing.T) {
	t.Parallel()
	program := compile(t, "logging.c")
	errorsIn := func(text string) []string { return captures(`has no instance (\d+)`, text) }

	result := pass(t, 1, nil, program)
	assert.Equal(t, []string{"11", "14"}, errorsIn(result.Stderr))
	assert.Contains(t, result.Stdout, "logged 3 on PE 0: aclshmemx_instance_ctx_set: PE 0: this process has no instance 13.")
	assert.Regexp(t, `logged 1 .*: instance 0 has 1 PEs, and a heap of 8 MiB on device 0`, result.Stdout)

	result = run(t, 1, nil, program, "fail")
	assert.Equal(t, 1, result.Status)
	assert.Regexp(t, `logged 3 on PE 0: aclshmem_malloc: PE 0: returns NULL.*\nlogged 4 on PE 0: aclshmem_putmem: PE 0: dest .*\n$`, result.Stdout)
	assert.Equal(t, []string{"aclshmem_putmem"}, captures(`(?m)^(aclshmem_\w+)`, result.Stderr))

	result = pass(t, 1, []string{"SHMEM_LOG_LEVEL=fatal"}, program)
	assert.Equal(t, "PE 0 of 1 passed\n", result.Stdout+result.Stderr)

	result = pass(t, 1, []string{"SHMEM_LOG_LEVEL=ERROR", "SHMEM_LOG_TO_STDOUT=1"}, program)
	assert.Equal(t, []string{"11", "12", "13", "14"}, errorsIn(result.Stdout))
	assert.Empty(t, result.Stderr)

	folder := filepath.Join(t.TempDir(), "new")
	assert.Empty(t, pass(t, 1, []string{"SHMEM_LOG_PATH=" + folder}, program).Stderr)
	files, _ := filepath.Glob(filepath.Join(folder, "aclshmem_*.log"))
	require.Len(t, files, 1)
	log, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Equal(t, []string{"11", "14"}, errorsIn(string(log)))

	result = pass(t, 1, []string{"SHMEM_LOG_PATH=" + files[0]}, program)
	assert.Regexp(t, `no instance 11\..*SHMEM_LOG_PATH cannot take this`, result.Stderr)
}
