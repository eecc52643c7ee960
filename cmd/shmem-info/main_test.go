package main

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/config"
	"goshmem/impl/version"
	"goshmem/tests/harness"
)

func info(t *testing.T, env []string, arguments ...string) harness.Result {
	return harness.Command{Args: append([]string{harness.Built(t, "bin/shmem-info")}, arguments...), Env: env}.Run(t)
}

func TestDescribesTheHost(t *testing.T) {
	nowhere := t.TempDir()
	result := info(t, []string{"SHMEM_TRANSPORT=tcp", "SHMEM_BOOTSTRAP_SECRET=hush", "SHMEM_TRANSPROT=1", "ASCEND_HOME_PATH=" + nowhere}).RequireSuccess(t)
	assert.Contains(t, result.Stdout, version.Release)
	for _, setting := range new(config.Settings).List() {
		assert.Contains(t, result.Stdout, " "+setting.Name+" ")
	}
	assert.Regexp(t, `\* SHMEM_TRANSPORT +tcp\n`, result.Stdout)
	assert.Regexp(t, `within this host +TCP`, result.Stdout)
	assert.Contains(t, result.Stdout, "no Ascend runtime: searched "+nowhere)
	assert.NotContains(t, result.Stdout, "hush")
	assert.Contains(t, result.Stderr, "Did you mean SHMEM_TRANSPORT?")

	result = info(t, []string{"ASCEND_RT_VISIBLE_DEVICES=3,5"}, "--emulate-npu").RequireSuccess(t)
	assert.Regexp(t, `within this host +shared memory`, result.Stdout)
	assert.Regexp(t, `EMULATOR.*\n.*\n +0 +3 +Ascend910B3 +64 GiB +0 +-\n +1 +5 .*\n$`, result.Stdout)
}

func TestListsTheGPUs(t *testing.T) {
	emulator := "LD_LIBRARY_PATH=" + harness.Built(t, "lib/goshmem/gpu-emulator/lib")
	result := info(t, []string{emulator, "CUDA_VISIBLE_DEVICES=3,5"}).RequireSuccess(t)
	assert.Regexp(t, `GPUs\n  EMULATOR.*CUDA 12\.9\n.*\n +0 .* sm_80 +48 +16 GiB +GPU-\S+\n +1 .*\n\n`, result.Stdout)

	result = info(t, []string{emulator, "GPUEMU_DEVICES=0"}).RequireSuccess(t)
	assert.Contains(t, result.Stdout, "GPUs\n  no NVIDIA GPU: ")
}

func TestRefusesBadInput(t *testing.T) {
	for _, c := range []struct {
		env, arguments []string
		status         int
		message        string
	}{
		{nil, []string{"--self-test"}, statusUsage, "unknown flag: --self-test"},
		{nil, []string{"selftest"}, statusUsage, `unexpected argument "selftest"`},
		{[]string{"SHMEM_TRANSPORT=pigeon"}, nil, statusFailure, `SHMEM_TRANSPORT="pigeon"`},
		{[]string{"ASCEND_HOME_PATH=" + t.TempDir()}, []string{"--selftest"}, statusFailure, "--emulate-npu"},
		{[]string{"ACLEMU_DEVICES=0"}, []string{"--selftest", "--emulate-npu"}, statusFailure, "no Ascend NPU"},
	} {
		result := info(t, c.env, c.arguments...)
		assert.Equal(t, c.status, result.Status, "%s", result)
		assert.Empty(t, result.Stdout)
		assert.Regexp(t, "^shmem-info: .*"+regexp.QuoteMeta(c.message)+".*\n$", result.Stderr)
	}
}

// selftest returns the names of the assumptions by verdict.
func selftest(t *testing.T, status int, env ...string) map[string][]string {
	result := info(t, env, "--selftest", "--emulate-npu")
	require.Equal(t, status, result.Status, "%s", result)
	assert.Contains(t, result.Stdout, "This ran on the emulator")
	assert.NotContains(t, result.Stdout, "hung or crashed")
	names := map[string][]string{}
	for _, line := range regexp.MustCompile(`(?m)^(held|FAILED|untried) +([a-z-]+):`).FindAllStringSubmatch(result.Stdout, -1) {
		names[line[1]] = append(names[line[1]], line[2])
	}
	return names
}

func TestSelftestFindsWhatTheRuntimeDoes(t *testing.T) {
	const racesGranted = "ACLEMU_ALLOW=whole-words,atomic-reduce" // without them a trial fails only with bad luck
	verdicts := selftest(t, 0, racesGranted)
	assert.Equal(t, []string{"fixed-address", "hidden-peer", "sync-address", "peer-host-copy", "peer-value", "peer-reduce", "cleared-memory", "shared-window"}, verdicts[failed])
	assert.Empty(t, verdicts[untried])

	verdicts = selftest(t, 0, "ACLEMU_ALLOW=all", "ASCEND_RT_VISIBLE_DEVICES=3,5")
	assert.Len(t, verdicts[held], 15)

	verdicts = selftest(t, statusFailure, "ACLEMU_ALLOW=all", "ACLEMU_DEVICES=1", "ACLEMU_SOC=Ascend950PR", "ACLEMU_FAIL=aclrtValueWait")
	assert.Equal(t, []string{"stream-work", "fixed-address"}, verdicts[failed])
	assert.Equal(t, []string{"hidden-peer", "sync-address", "peer-host-copy", "peer-value", "peer-reduce"}, verdicts[untried])
}
