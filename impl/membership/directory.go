package membership

import "goshmem/impl/bootstrap/control"

// Directory holds one value of each PE, which the others fetch by pages of control.PageSize when they need it.
type Directory struct {
	world  *World
	number int
	values [][]byte // by rank, where no coordinator keeps them
}

// Publish adds this PE's value to a contribution. OpenDirectory takes the round's result.
func (w *World) Publish(value []byte) control.Contribution {
	if w.hasDirectories() {
		return control.Contribution{Published: append([]byte{}, value...)}
	}
	return control.Contribution{Value: value}
}

// hasDirectories is false for a PE alone, and in an elastic job, whose authority keeps none.
func (w *World) hasDirectories() bool { return w.epoch == nil && w.size > 1 }

// OpenDirectory returns what the PEs have published in a round.
func (w *World) OpenDirectory(result control.Result) *Directory {
	if w.hasDirectories() {
		return &Directory{world: w, number: result.Directory}
	}
	return &Directory{world: w, values: result.Values.ByRank(w.size)}
}

// Fetch returns the values of the PEs from page × control.PageSize on. It is not collective, and is safe for concurrent use.
func (d *Directory) Fetch(page int) ([][]byte, error) {
	if d.values != nil {
		rest := d.values[page*control.PageSize:]
		return rest[:min(len(rest), control.PageSize)], nil
	}
	return d.world.session.Fetch(control.Page{Directory: d.number, Number: page})
}

// Await is Fetch for a thread of the program, whose waits can be interrupted.
func (d *Directory) Await(page int) ([][]byte, error) {
	var (
		values  [][]byte
		failure error
	)
	if err := d.world.await(func() { values, failure = d.Fetch(page) }); err != nil {
		return nil, err
	}
	return values, failure
}

// Close lets the coordinator forget the values. The directory may be nil.
func (d *Directory) Close() {
	if d != nil && d.values == nil {
		d.world.session.Release(d.number)
	}
}
