package startup

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"goshmem/impl/agree"
	"goshmem/impl/route"
	"goshmem/impl/system"
	"goshmem/impl/transport"
	"goshmem/impl/transport/tcp"
	"goshmem/impl/transport/ucx"
)

// Transport is one of the ways to reach PEs that are not mapped.
type Transport struct {
	Name string
	open func(transport.Config) (transport.Transport, error)
}

// Transport returns the one that the job uses, if it needs any. It is the same on all PEs.
func (f *Facts) Transport() Transport {
	switch {
	case f.useUCX:
		return Transport{"ucx", ucx.Open}
	case f.reach == transport.ReachSocket:
		return Transport{"local sockets", tcp.Open}
	}
	return Transport{"tcp", tcp.Open}
}

// Connect gives a router the job's transport, on all PEs together. Fail hears of a fault that the transport cannot repair.
func (j *Job) Connect(router *route.Router, fail func(error)) error {
	world := j.options.World
	_ = system.AllowDescriptors(2*world.Size() + 128) // connections open on first use, so fewer may do
	network, err := j.Transport().open(transport.Config{
		Rank: world.Rank(), Size: world.Size(), Secret: j.secret, Reach: j.reach,
		Settings: j.options.Settings.Network, Target: router, Fail: fail, Wait: router.Waiter.ForNetwork,
	})
	if errors.Is(err, unix.EMFILE) {
		err = fmt.Errorf("cannot start the network: %w. Raise ulimit -n", unix.EMFILE)
	}
	if err != nil {
		return j.reword(agree.Outcome(world, err))
	}
	addresses, err := agree.Bytes(world, network.Address(), nil)
	if err == nil {
		err = agree.Outcome(world, network.SetPeers(addresses))
	}
	if err != nil {
		_ = network.Close(func() error { return nil }) // it has sent nothing
		return j.reword(err)
	}
	router.Connect(network)
	return nil
}
