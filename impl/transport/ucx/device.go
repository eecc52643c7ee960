package ucx

import (
	"os"
	"path/filepath"
	"strings"

	"goshmem/impl/config"
)

const portClass, deviceNodes = "/sys/class/infiniband", "/dev/infiniband"

// WorthTrying reports whether this host has an RDMA port that is up, and the user has not ruled UCX out. It loads nothing.
func WorthTrying(settings config.Network) bool {
	return !strings.EqualFold(settings.UCXLibrary, "none") && len(activePorts(portClass, deviceNodes)) > 0
}

// HasRDMADevice reports whether UCX is worth trying, and installed.
func HasRDMADevice(settings config.Network) bool {
	if !WorthTrying(settings) {
		return false
	}
	_, err := load(settings.UCXLibrary)
	return err == nil
}

// activePorts names ports as UCX does. It also asks for a device node, since a container sees its host's ports without
// being able to use them.
func activePorts(class, nodes string) (ports []string) {
	if usable, _ := filepath.Glob(nodes + "/uverbs*"); len(usable) == 0 { // only a malformed pattern fails
		return nil
	}
	folders, _ := filepath.Glob(class + "/*/ports/*")
	for _, folder := range folders {
		if state, err := os.ReadFile(folder + "/state"); err == nil && strings.Contains(string(state), "ACTIVE") {
			ports = append(ports, strings.Replace(strings.TrimPrefix(folder, class+"/"), "/ports/", ":", 1))
		}
	}
	return ports
}
