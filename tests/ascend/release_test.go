package ascend

import (
	"fmt"
	"testing"

	"goshmem/tests/harness/seeded"
)

func TestTransfersAtAnyAddressOnEachRelease(t *testing.T) {
	t.Parallel()
	program := compile(t, "alignment.c")
	seed := seeded.Seed()
	for _, release := range []string{"8.5", "9.0", "9.1"} {
		for _, heap := range []struct{ side, sharing string }{{"device", "vmm"}, {"device", "ipc"}, {"host", "vmm"}} {
			seed++
			t.Run(fmt.Sprint(release, " ", heap.side, " ", heap.sharing), func(t *testing.T) {
				env := []string{"ACLEMU_RELEASE=" + release, "SHMEM_DEVICE_SHARING=" + heap.sharing, "SHMEM_DEVICE_CHUNK=4k"}
				pass(t, 3, env, program, fmt.Sprint(seed), "3", heap.side)
			})
		}
	}
}
