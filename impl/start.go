package impl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/heap"
	"goshmem/impl/memory"
	"goshmem/impl/route"
	"goshmem/impl/system"
	"goshmem/impl/transport"
	"goshmem/impl/transport/tcp"
	"goshmem/impl/transport/ucx"
	"goshmem/impl/wait"
)

// Start makes this process a PE, together with the others of its session. It fails on all of them or on none.
func Start(options Options) (*PE, error) {
	session := options.Session
	pe := &PE{options: options, rank: session.Rank(), size: session.Size(), variables: sync.OnceValue(diag.ReadVariables)}
	pe.threaded.Store(options.Threaded)
	file, err := heap.NewFile()
	if err != nil {
		file = &heap.File{Descriptor: -1}
	}
	pe.file = file
	session.Attend(&bootstrap.Handlers{Exit: options.Exit})
	if err := pe.start(err); err != nil {
		session.Attend(nil)
		pe.release()
		return nil, err
	}
	session.Attend(&bootstrap.Handlers{Exit: options.Exit, Report: pe.Report})
	pe.announce()
	pe.startProfile()
	return pe, nil
}

func (pe *PE) start(trouble error) error {
	portraits, err := pe.introduce(cmp.Or(trouble, pe.prepareProfile()))
	if err != nil {
		return err
	}
	if err = pe.occupy(portraits); errors.Is(err, errInaccessible) {
		for rank := range portraits {
			portraits[rank].Host = uint64(rank) // so the network carries everything
		}
		err = pe.occupy(portraits)
	}
	if err != nil {
		return err
	}
	pe.setsBySync.Store(pe.job.threaded)
	if pe.job.hostCount > 1 || !pe.job.sharedGlobals {
		return pe.connect()
	}
	return nil
}

// occupy lays the job out on its hosts, and maps their memory.
func (pe *PE) occupy(portraits []portrait) (err error) {
	if pe.job, err = conclude(portraits, pe.rank, &pe.options.Settings); err != nil {
		return err
	}
	return pe.mapMemory(portraits, func(at bases) {
		pe.formRoutes(at)
		pe.formTeams()
	})
}

// agree exchanges values, unless a PE has had trouble. Then all get the same error.
func (pe *PE) agree(value []byte, trouble error) ([][]byte, error) {
	const fine, troubled = 0, 1
	message := append([]byte{fine}, value...)
	if trouble != nil {
		message = append([]byte{troubled}, trouble.Error()...)
	}
	all, err := pe.options.Session.Allgather(message)
	if err != nil {
		return nil, err
	}
	for rank, message := range all {
		switch {
		case len(message) == 0:
			return nil, fmt.Errorf("PE %d is leaving the job while this one starts. Every PE must initialise as often as the others", rank)
		case message[0] == troubled && rank == pe.rank:
			return nil, trouble
		case message[0] == troubled:
			return nil, fmt.Errorf("on PE %d, %s", rank, message[1:])
		}
		all[rank] = message[1:]
	}
	return all, nil
}

func (pe *PE) formRoutes(at bases) {
	job := &pe.job
	pe.monitor = diag.NewMonitor(monitored{pe}, pe.rank, pe.size, pe.file.Control[boardAt:fabricAt], pe.ticket(), pe.options.Settings.Timeout)
	pe.waiter = &wait.Waiter{Crowded: job.crowded, Monitor: pe.monitor, Calling: pe.options.Calling}
	pe.router = route.NewRouter(pe.rank, pe.size, pe.waiter, pe.failDevice)
	pe.router.AddHostSegment(memory.Control, at.control, fabricAt)
	pe.router.AddHostSegment(memory.Heap, at.heap, 0)
	pe.router.AddHostSegment(memory.Globals, at.globals, job.globalsSize)
	pe.service = pe.router.NewLane()
	pe.startChecking()
	pe.arenas[memory.Heap] = pe.newArena(0, job.heapSize, job.margins)
}

func (pe *PE) failTransfer(err error) { pe.Fail(diag.Call{}, err) }

// formTeams makes the predefined teams. Every PE takes its first two slots for them, so they need no exchange.
func (pe *PE) formTeams() {
	job := &pe.job
	pe.fabric = collective.NewFabric(pe.router, job.layout, job.hosts, job.sharedGlobals, pe.options.Settings.Core)
	pe.teams, pe.contexts = handles[Team]{}, handles[Context]{} // of an earlier attempt to map the hosts
	var everyone, neighbours []int
	for rank, host := range job.hosts {
		if everyone = append(everyone, rank); host == job.hosts[pe.rank] {
			neighbours = append(neighbours, rank)
		}
	}
	form := func(name string, key uint64, members []int) *Team {
		seat, _ := pe.fabric.TakeSeat()
		return pe.newTeam(pe.fabric.NewGroup(name, key, members, slices.Repeat([]collective.Seat{seat}, len(members))))
	}
	pe.world = form("SHMEM_TEAM_WORLD", collective.Key(0), everyone)
	form("SHMEM_TEAM_SHARED", collective.Key(1, uint64(neighbours[0])), neighbours)
	pe.defaultContext = pe.world.NewContext()
}

// connect starts the network, on all PEs together. A job on one host needs it only for memory that no peer can map.
func (pe *PE) connect() error {
	open, name := tcp.Open, "tcp"
	if pe.job.useUCX {
		open, name = ucx.Open, "ucx"
	} else if pe.job.reach == transport.ReachSocket {
		name = "local sockets"
	}
	_ = system.AllowDescriptors(2*pe.size + 128) // connections open on first use, so fewer may do
	engine, err := open(transport.Config{
		Rank: pe.rank, Size: pe.size, Secret: pe.job.secret, Reach: pe.job.reach,
		Settings: pe.options.Settings.Network, Target: pe.router, Fail: pe.failTransfer,
		Wait: func(done func() bool, describe func() string) error { pe.waiter.ForNetwork(done, describe); return nil },
	})
	var card []byte
	if err == nil {
		card = engine.Address()
	} else if errors.Is(err, unix.EMFILE) {
		err = fmt.Errorf("cannot start the network: %w. Raise ulimit -n", unix.EMFILE)
	}
	opened := err == nil
	cards, err := pe.agree(card, err)
	if err == nil {
		_, err = pe.agree(nil, engine.SetPeers(cards))
	}
	if err != nil {
		if opened {
			_ = engine.Close(func() error { return nil })
		}
		return err
	}
	pe.router.Connect(engine)
	pe.network = name
	return nil
}
