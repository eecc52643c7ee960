package ucx

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"goshmem/impl/config"
)

const portClass, deviceNodes = "/sys/class/infiniband", "/dev/infiniband"

// HasRDMADevice reports whether this host has an RDMA port that is up, and UCX to drive it. Without such a port it
// loads nothing.
func HasRDMADevice(settings config.Network) bool {
	if !hasActivePort(portClass, deviceNodes) {
		return false
	}
	_, err := load(settings.UCXLibrary)
	return err == nil
}

// hasActivePort also asks for a device node, since a container sees its host's ports without being able to use them.
func hasActivePort(class, nodes string) bool {
	states, _ := filepath.Glob(class + "/*/ports/*/state") // only a malformed pattern fails
	usable, _ := filepath.Glob(nodes + "/uverbs*")
	return len(usable) > 0 && slices.ContainsFunc(states, func(path string) bool {
		state, err := os.ReadFile(path)
		return err == nil && strings.Contains(string(state), "ACTIVE")
	})
}
