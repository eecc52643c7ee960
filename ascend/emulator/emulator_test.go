// The emulator is C; these tests run C programs against what make built.
package emulator_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

func compile(t *testing.T, compiler string, arguments ...string) string {
	home, program := harness.Built(t, "emulator"), filepath.Join(t.TempDir(), "program")
	harness.Command{Args: append(append([]string{compiler, "-Wall", "-Wextra", "-Werror", "-I" + home + "/include", "-o", program}, arguments...),
		"-pthread", "-L"+home+"/lib64", "-Wl,-rpath,"+home+"/lib64", "-lascendcl")}.Run(t).RequireSuccess(t)
	return program
}

func TestEmulator(t *testing.T) {
	sources, err := filepath.Glob("testdata/*.c")
	require.NoError(t, err)
	program := compile(t, "cc", append(sources, "-D_GNU_SOURCE", "-ldl")...)
	run := func(t *testing.T, scenario string, env ...string) harness.Result {
		folder := t.TempDir()
		result := harness.Command{Args: []string{program, scenario}, Env: append([]string{"ACLEMU_RELEASE=9.1", "TMPDIR=" + folder}, env...), Dir: folder}.Run(t)
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.Empty(t, left)
		return result
	}

	scenarios := strings.Fields(harness.Command{Args: []string{program}}.Run(t).RequireSuccess(t).Stdout)
	require.Greater(t, len(scenarios), 10)
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			if strings.HasPrefix(scenario, "release_") {
				for _, release := range []string{"8.5", "9.0"} {
					assert.Equal(t, harness.Result{Stdout: "passed\n"}, run(t, scenario, "ACLEMU_RELEASE="+release), release)
				}
			}
			result := run(t, scenario)
			if scenario == "cpu_access_faults" {
				assert.Equal(t, 128+int(syscall.SIGSEGV), result.Status, "%s", result)
			} else {
				assert.Equal(t, harness.Result{Stdout: "passed\n"}, result)
			}
		})
	}

	t.Run("settings as typed", func(t *testing.T) {
		result := run(t, "plain_memory", "ACLEMU_REPORT= 1\r", "ACLEMU_LOG=1", "ACLEMU_SOC=ascend910b1", "ACLEMU_ALLOW= Whole-Words , peer-value,", "ACLEMU_SEED=")
		result.RequireSuccess(t)
		assert.Regexp(t, `(?m)^NPU emulator: process \d+: aclrtMalloc: the size is 0$`, result.Stderr)
		assert.Regexp(t, `(?m)^NPU emulator: process \d+: aclFinalize=1 .* bytes.h2d=\d+ .* live=0 `, result.Stderr)
	})

	for setting, message := range map[string]string{
		"ACLEMU_DEVICES=17":                          "ACLEMU_DEVICES=17 is not a number from 0 to 16",
		"ACLEMU_RELEASE=8.0":                         "ACLEMU_RELEASE=8.0 is none of 8.5, 9.0 and 9.1",
		"ACLEMU_SEED=-1":                             "ACLEMU_SEED=-1 is not a number",
		"ACLEMU_DELAY_US=1 0":                        "ACLEMU_DELAY_US=1 0 is not a number",
		"ACLEMU_DELAY=1":                             "ACLEMU_DELAY is not a setting",
		"ACLEMU_SOC=Ascend310":                       "does not begin with Ascend910B",
		"ACLEMU_ALLOW=everything":                    `"everything" is no assumption`,
		"ACLEMU_FAIL=aclrtMaloc":                     "rule 1 is not NAME[:N[+]][=CODE]",
		"ACLEMU_FAIL=any,task:0":                     "rule 2 is not",
		"ACLEMU_FAIL=any:1+1":                        "rule 1 is not",
		"ACLEMU_FAIL=any=0":                          "rule 1 is not",
		"ACLEMU_FAIL=" + strings.Repeat("any,", 17):  "more than 16 rules",
		"ACLEMU_FAIL=" + strings.Repeat("any,", 999): "longer than 1023 characters",
	} {
		result := run(t, "plain_memory", setting)
		assert.Equal(t, 1, result.Status, setting)
		assert.Regexp(t, "^NPU emulator: ", result.Stderr)
		assert.Contains(t, result.Stderr, message)
	}
}

func TestAProgramCannotCallWhatItsReleaseLacks(t *testing.T) {
	source := filepath.Join(t.TempDir(), "source.c")
	require.NoError(t, os.WriteFile(source, []byte(`#include <acl/acl.h>
		#include <stdio.h>
		int main(void) { int32_t id; return aclrtGetPhyDevIdByUserDevId(0, &id) && fputs(aclGetRecentErrMsg(), stderr) >= 0; }
	`), 0o644))
	for binding, message := range map[string]string{"lazy": "undefined symbol: aclrtGetPhyDevIdByUserDevId", "now": "CANN 9.0 has no aclrtGetPhyDevIdByUserDevId"} {
		program := compile(t, "cc", "-Wl,-z,"+binding, source)
		harness.Command{Args: []string{program}, Env: []string{"ACLEMU_RELEASE=9.1"}}.Run(t).RequireSuccess(t)
		result := harness.Command{Args: []string{program}, Env: []string{"ACLEMU_RELEASE= 9.0\r"}}.Run(t)
		assert.NotZero(t, result.Status)
		assert.Contains(t, result.Stderr, message)
	}
}

func TestHeadersServeCAndCPlusPlus(t *testing.T) {
	source := filepath.Join(t.TempDir(), "source")
	require.NoError(t, os.WriteFile(source, []byte(`#include <acl/acl_rt.h>
		#include <acl/emulator.h>
		typedef char layouts[sizeof(aclrtPtrAttributes) == 28 && sizeof(aclrtPhysicalMemProp) == 32 && sizeof(aclrtMemAccessDesc) == 24 ? 1 : -1];
		int main(void) { return aclInit(NULL) || aclemuCount("aclInit") != 1; }
	`), 0o644))
	harness.Command{Args: []string{compile(t, "cc", "-std=c99", "-pedantic", "-xc", source)}}.Run(t).RequireSuccess(t)
	harness.Command{Args: []string{compile(t, "c++", "-std=c++11", "-pedantic", "-xc++", source)}}.Run(t).RequireSuccess(t)
}
