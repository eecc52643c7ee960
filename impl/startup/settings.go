package startup

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"goshmem/impl/config"
	"goshmem/impl/diag"
	"goshmem/impl/version"
)

// CommonSettings lists those that must be the same on all PEs, as NAME=value with spaces between.
func CommonSettings(s *config.Settings) string {
	profile := "unset"
	if s.Profile != "" {
		profile = "set"
	}
	size := "unset"
	if s.SymmetricSize != 0 {
		size = strconv.FormatUint(uint64(s.SymmetricSize), 10)
	}
	return fmt.Sprintf("version=%s SHMEM_TRANSPORT=%s SHMEM_SYMMETRIC_SIZE=%s SHMEM_COLLECTIVE_ALGORITHM=%s SHMEM_COLLECTIVE_CELL=%d "+
		"SHMEM_GLOBALS=%s SHMEM_CHECK=%t SHMEM_PROFILE=%s SHMEM_UCX_ONE_SIDED=%t",
		version.Release, s.Transport, size, s.Algorithm, s.SubgroupSize, s.Globals, s.Check, profile, s.UCXOneSided)
}

func requireSameSettings(peers []*description) error {
	if !slices.ContainsFunc(peers, func(p *description) bool { return p.Settings != peers[0].Settings }) {
		return nil
	}
	for i := range strings.Fields(peers[0].Settings) {
		var tally diag.Tally
		for pe, p := range peers {
			if settings := strings.Fields(p.Settings); i < len(settings) {
				tally.Add(pe, settings[i])
			}
		}
		if tally.Differs() {
			return diag.Mismatch.Errorf("settings differ: %s. Every PE must have the same", tally.Join(" with ", ", "))
		}
	}
	return nil
}
