package network

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
	"goshmem/tests/harness/netns"
)

const remedyWithoutUCX = ".*SHMEM_TRANSPORT=tcp does without UCX"

func TestUCXWithoutACommonTransportFailsAtInit(t *testing.T) {
	harness.NeedUCX(t)
	result := harness.Job(t, 2, []string{"SHMEM_TRANSPORT=ucx", "UCX_TLS=self"}, compile(t, "idle")).Run(t)
	result.RequireFailureAtInit(t, `UCX cannot connect to PE [01].*\(UCX says: `+remedyWithoutUCX)
}

func TestUCXThatDeliversNothingFailsAtInit(t *testing.T) {
	harness.NeedUCX(t)
	t.Parallel()
	hosts := netns.New(t, 2)
	hosts[1].Unplug(t, 0, 1)
	job := across(t, hosts, []string{"SHMEM_TRANSPORT=ucx", "SHMEM_PEER_TIMEOUT=5"}, compile(t, "idle"))
	job.Run(t).RequireFailureAtInit(t, "UCX (has delivered nothing|cannot connect)"+remedyWithoutUCX)
}

func TestWarningsOfAWorkingUCXArePassedOn(t *testing.T) {
	harness.NeedUCX(t)
	result := harness.Job(t, 2, []string{"SHMEM_TRANSPORT=ucx", "UCX_NET_DEVICES=lo,absent0"}, compile(t, "idle")).Run(t).RequireSuccess(t)
	assert.Equal(t, 2, strings.Count(result.Stderr, "warning: UCX says: network device 'absent0'"), result.Stderr)
}

func TestAllPEsMustTurnOneSidedTransfersOff(t *testing.T) {
	result := harness.Job(t, 2, nil, "sh", "-c", `SHMEM_UCX_ONE_SIDED=$PMI_RANK exec "$0"`, compile(t, "idle")).Run(t)
	assert.NotZero(t, result.Status)
	assert.Contains(t, result.Stderr, "PE 0 with SHMEM_UCX_ONE_SIDED=false, PE 1 with SHMEM_UCX_ONE_SIDED=true")
}
