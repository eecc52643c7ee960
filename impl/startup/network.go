package startup

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"goshmem/impl/agree"
	"goshmem/impl/diag"
	"goshmem/impl/route"
	"goshmem/impl/system"
	"goshmem/impl/transport"
	"goshmem/impl/transport/tcp"
	"goshmem/impl/transport/ucx"
)

// openTransport starts one of the ways to reach PEs that are not mapped.
type openTransport func(transport.Config) (transport.Transport, error)

// TransportName is that of the transport which Connect has opened. It is the same on all PEs.
func (j *Job) TransportName() string { return j.transport }

// Connect gives a router the job's transport, on all PEs together. Fail hears of a fault that the transport cannot repair.
func (j *Job) Connect(router *route.Router, fail func(error)) error {
	world := j.options.World
	_ = system.AllowDescriptors(2*world.Size() + 128) // connections open on first use, so fewer may do
	network, err := j.chooseTransport(ucx.Open, transport.Config{
		Rank: world.Rank(), Size: world.Size(), Secret: j.secret, Reach: j.reach,
		Settings: j.options.Settings.Network, Target: router, Fail: fail, Wait: router.Waiter.ForNetwork,
	})
	if err == nil {
		router.Connect(network)
	}
	return err
}

// chooseTransport opens UCX if the job is to use it, and otherwise TCP, which also replaces a UCX that nobody asked for
// and that does not work.
func (j *Job) chooseTransport(openUCX openTransport, config transport.Config) (transport.Transport, error) {
	if j.useUCX {
		j.transport = "ucx"
		network, err := j.tryUCX(openUCX, config)
		if _, agreed := errors.AsType[*agree.Failure](err); !agreed {
			return network, err
		}
		err = j.reword(err)
		if config.Settings.Transport == "ucx" {
			return nil, diag.CodeOf(err).Errorf("%w. SHMEM_TRANSPORT=tcp does without UCX", err)
		}
		if j.rank() == 0 {
			j.options.Warn(fmt.Sprintf("the hosts use TCP instead of RDMA: %v. "+
				"SHMEM_UCX_LIBRARY=none skips UCX and this warning, and SHMEM_TRANSPORT=ucx makes it an error", err))
		}
	}
	j.transport = "tcp"
	if j.reach == transport.ReachSocket {
		j.transport = "local sockets"
	}
	network, err := j.open(tcp.Open, config)
	return network, j.reword(err)
}

// tryUCX returns a transport that has carried packets between the hosts, or closes it again.
func (j *Job) tryUCX(openUCX openTransport, config transport.Config) (network transport.Transport, err error) {
	releaseLog := ucx.HoldLog(config.Settings)
	decided, fail := make(chan struct{}), config.Fail
	defer close(decided)
	config.Fail = func(fault error) {
		if <-decided; err == nil { // the faults of a transport that has been given up concern nobody
			fail(fault)
		}
	}
	if network, err = j.open(openUCX, config); err == nil {
		if err = j.exchangeGreetings(network.(greeter)); err != nil {
			discard(network)
		}
	}
	unseen := releaseLog()
	if err != nil {
		return nil, err
	}
	for _, line := range unseen {
		j.options.Warn("UCX says: " + line)
	}
	return network, nil
}

// open starts a transport and gives it its peers, on all PEs or on none.
func (j *Job) open(open openTransport, config transport.Config) (transport.Transport, error) {
	world, fetcher := j.options.World, &addressFetcher{fail: config.Fail}
	config.WantAddress = fetcher.want
	network, err := open(config)
	if errors.Is(err, unix.EMFILE) {
		err = fmt.Errorf("cannot start the network: %w. Raise ulimit -n", unix.EMFILE)
	}
	if err != nil {
		return nil, j.agreeOnOutcome(err)
	}
	published, err := j.round(world.Publish(network.Address()), nil)
	if err == nil {
		j.directory.Close() // of a transport that has been given up
		j.directory = world.OpenDirectory(published)
		fetcher.network, fetcher.directory = network, j.directory
		err = j.agreeOnOutcome(fetcher.start(world.Rank()))
	}
	if err != nil {
		discard(network)
		return nil, err
	}
	return network, nil
}

// discard closes a transport that has carried no operation, and so has none to lose.
func discard(network transport.Transport) { _ = network.Close(func() error { return nil }) }
