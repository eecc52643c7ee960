package startup

import (
	"bytes"
	"slices"

	"goshmem/impl/agree"
)

// identifyPrograms makes Program equal for PEs that run the same. That is usually so already, by the linker's
// checksums, and otherwise the PEs have to read their executables.
func (j *Job) identifyPrograms(peers []peerInfo) error {
	inDoubt := func(p peerInfo) bool { return len(p.Program) == 0 || !bytes.Equal(p.Program, peers[0].Program) }
	if len(peers) == 1 || !slices.ContainsFunc(peers, inDoubt) {
		return nil
	}
	digests, err := agree.Bytes(j.options.World, j.options.Program.Image().Digest(), nil)
	if err != nil {
		return err
	}
	// A debugger's breakpoints or a file that only some can read make the digests of one build differ.
	byBuildID := map[string][]byte{}
	for rank, digest := range digests {
		id := string(peers[rank].Program)
		if id == "" || byBuildID[id] == nil {
			byBuildID[id] = digest
		}
		peers[rank].Program = byBuildID[id]
	}
	return nil
}

// otherPrograms returns the PEs whose global variables are not those of a PE, in order.
func otherPrograms(peers []peerInfo, rank int) (others []int) {
	mine := peers[rank]
	for pe, p := range peers {
		if !bytes.Equal(p.Program, mine.Program) || p.GlobalsSize != mine.GlobalsSize {
			others = append(others, pe)
		}
	}
	return others
}
