package ascend

import (
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/impl/device/devicetest"
)

func TestContract(t *testing.T) {
	for name, heap := range map[string]topology{
		"vmm":       {asked: "vmm"},
		"ipc":       {asked: "ipc"},
		"host side": {asked: "auto", side: hostSide},
	} {
		t.Run(name, func(t *testing.T) { devicetest.Contract(t, launchFor(heap)) })
	}
}

// launchFor also checks that the contract breaks none of the runtime's rules.
func launchFor(heap topology) devicetest.Launch[location] {
	return func(t *testing.T, pes int, body func(*testing.T, devicetest.PE[location])) {
		job{pes: pes}.run(t, func(p *pe) {
			d, err := openDriver(p.settings, p.options())
			require.NoError(p, err)
			heap.driver = d
			require.NoError(p, d.SynchronizeStream(0)) // the emulator makes the default stream on first use, and keeps it
			live := func() int { return p.count("live") }
			p.requireCounts(map[string]int{"refused": 0, "stalls": 0}, func() {
				body(t, devicetest.PE[location]{Peers: p, Driver: d, Topology: heap, Live: live})
			})
			require.NoError(p, d.close(func() error { return nil }))
		})
	}
}
