package startup

import (
	"errors"
	"fmt"
	"sync"

	"goshmem/impl/bootstrap"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/membership"
	"goshmem/impl/transport"
)

// addressFetcher gives a transport its peers' addresses, a page at a time, as it asks for them.
type addressFetcher struct {
	network   transport.Transport
	directory *membership.Directory
	fail      func(error)
	asked     sync.Map // the pages' numbers
}

// start fetches the addresses of PE 0, against which a transport checks the others, and of this PE. So each address is checked
// by some PE before the job begins.
func (f *addressFetcher) start(rank int) error {
	for _, page := range []int{0, rank / control.PageSize} {
		if _, asked := f.asked.LoadOrStore(page, true); asked {
			continue
		}
		addresses, err := f.directory.Await(page)
		if err != nil {
			return err
		}
		if err := f.network.SetPeers(page*control.PageSize, addresses); err != nil {
			return err
		}
	}
	return nil
}

// want is transport.Config.WantAddress.
func (f *addressFetcher) want(rank int) {
	page := rank / control.PageSize
	if _, asked := f.asked.LoadOrStore(page, true); asked {
		return
	}
	go func() {
		addresses, err := f.directory.Fetch(page)
		if errors.Is(err, control.ErrMalformed) || errors.Is(err, bootstrap.ErrStore) {
			f.fail(fmt.Errorf("cannot get the address of PE %d: %w", rank, err))
		}
		if err != nil { // the session has stopped, which ends the job or fails its waits
			return
		}
		if err := f.network.SetPeers(page*control.PageSize, addresses); err != nil {
			f.fail(err)
		}
	}()
}
