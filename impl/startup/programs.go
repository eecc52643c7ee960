package startup

import (
	"bytes"
	"slices"

	"goshmem/impl/bootstrap/control"
)

// identifyPrograms makes Program equal for PEs that run the same. That is usually so already, by the linker's
// checksums, and otherwise the PEs have to read their executables.
func (j *Job) identifyPrograms(peers []*description) error {
	inDoubt := func(p *description) bool { return len(p.Program) == 0 || !bytes.Equal(p.Program, peers[0].Program) }
	if len(peers) == 1 || !slices.ContainsFunc(peers, inDoubt) {
		return nil
	}
	digests, err := j.round(control.Contribution{Value: j.options.Program.Image().Digest()}, nil)
	if err != nil {
		return err
	}
	// A debugger's breakpoints or a file that only some can read make the digests of one build differ.
	byBuildID := map[string][]byte{}
	for rank, digest := range digests.Values.ByRank(len(peers)) {
		identified := *peers[rank] // which other PEs share
		id := string(identified.Program)
		if id == "" || byBuildID[id] == nil {
			byBuildID[id] = digest
		}
		identified.Program = byBuildID[id]
		peers[rank] = &identified
	}
	return nil
}

// otherPrograms returns the PEs whose global variables are not those of a PE, in order.
func otherPrograms(peers []*description, rank int) (others []int) {
	mine := peers[rank]
	for pe, p := range peers {
		if !bytes.Equal(p.Program, mine.Program) || p.GlobalsSize != mine.GlobalsSize {
			others = append(others, pe)
		}
	}
	return others
}
