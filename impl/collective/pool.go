package collective

// pool hands out runs of units of one length.
type pool struct {
	run, unused uint64 // the length, and how many have never been taken
	spare       []uint16
}

// take returns the first unit of a run, or unknownSlot.
func (w *Workspace) take(from *pool) uint16 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(from.spare) - 1; last >= 0 {
		unit := from.spare[last]
		from.spare = from.spare[:last]
		return unit
	}
	if from.unused == 0 {
		return unknownSlot
	}
	from.unused--
	return w.takeUnits(from.run)
}

// giveBack takes what take has returned.
func (w *Workspace) giveBack(to *pool, unit uint16) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if unit != unknownSlot {
		to.spare = append(to.spare, unit)
	}
}
