package impl

import (
	"slices"
	"time"

	"goshmem/impl/bootstrap"
	"goshmem/impl/bootstrap/elastic"
	"goshmem/impl/collective"
	"goshmem/impl/diag"
	"goshmem/impl/lock"
	"goshmem/impl/membership"
	"goshmem/impl/memory"
	"goshmem/impl/message"
	"goshmem/impl/route"
	"goshmem/impl/startup"
	"goshmem/impl/symaddr"
	"goshmem/impl/symheap"
	"goshmem/impl/transport/stream"
	"goshmem/impl/wait"
)

// Start makes this process a PE, together with the others of its session. It fails on all of them or on none.
func Start(options Options) (pe *PE, err error) {
	options.Session.SetHandlers(&bootstrap.Handlers{Exit: options.Process.Exit})
	if member := options.Session.Elastic(); member != nil {
		pe, err = startElastic(options, member)
	} else {
		pe, err = setUp(options, nil, nil)
	}
	if err != nil {
		options.Session.SetHandlers(nil)
		return nil, err
	}
	pe.open()
	announce(pe)
	return pe, nil
}

// setUp makes a PE that the program does not use yet. Only an elastic job has an epoch, and may have a previous PE, whose
// memory the new one takes over. A failure leaves nothing behind, and that memory as it was.
func setUp(options Options, epoch *elastic.World, previous *PE) (*PE, error) {
	pe := &PE{options: options, requests: new(handles[listedRequest])}
	if epoch == nil {
		pe.members = membership.New(options.Session, pe.threads.cancelled)
	} else {
		pe.members = membership.NewElastic(options.Session, epoch, pe.threads.cancelled)
	}
	pe.threads.process, pe.threads.members = options.Process, pe.members
	pe.threads.multiple.Store(options.Threaded)
	if err := pe.startJob(previous); err != nil {
		return nil, err
	}
	pe.compose(previous)
	if pe.job.NeedsNetwork() {
		if err := connect(pe); err != nil {
			pe.job.Close()
			return nil, err
		}
	}
	return pe, nil
}

func (pe *PE) startJob(previous *PE) (err error) {
	options := startup.Options{
		World: pe.members, Settings: &pe.options.Settings, Program: pe.options.Program, Threaded: pe.options.Threaded, Debug: pe.debug,
		Warn: pe.warn,
	}
	pe.profileFolder, err = prepareProfile(&pe.options, pe.Rank())
	if previous == nil {
		pe.job, err = startup.Start(options, err)
	} else {
		pe.job, err = previous.job.Successor(options, err)
	}
	return err
}

// open is the last step before the program gets the PE.
func (pe *PE) open() {
	report := func() string { return pe.Addresses.NameVariables(pe.monitor.Report()) }
	pe.members.SetHandlers(bootstrap.Handlers{Exit: pe.options.Process.Exit, Report: report})
	pe.members.OnRevocation(func() {
		pe.router.Waiter.Revoke()
		pe.options.Listener.DirectPathClosed()
	})
	if pe.options.Settings.Profile != "" {
		addProfiling(pe, pe.profileFolder)
	}
}

// compose builds the PE's parts on the job's memory.
func (pe *PE) compose(previous *PE) {
	job, settings := pe.job, &pe.options.Settings
	pe.monitor = diag.NewMonitor(diag.Options{
		Job: monitored{pe}, Rank: pe.Rank(), Size: pe.Size(), Timeout: settings.Timeout, PEsPerCPU: job.PEsPerCPU,
		StatusArea: job.ControlFile.Control[startup.StatusAt:][:diag.StatusSize], Sample: sampleWord(job),
	})
	pe.router = route.NewRouter(pe.Rank(), pe.Size(), &wait.Waiter{
		Oversubscribed: job.Oversubscribed, PEsPerCPU: job.PEsPerCPU, Monitor: pe.monitor, Thread: &pe.threads,
	})
	pe.router.AddHostSegment(memory.Control, job.Bases.Control, startup.ProfileAt)
	pe.router.AddHostSegment(memory.Heap, job.Bases.Heap, 0)
	pe.router.AddHostSegment(memory.Globals, job.Bases.Globals, job.GlobalsSize)
	pe.router.Defer(job.Deferred(), job.MapDeferred, pe.peerMapped)
	pe.service = pe.router.NewContext()
	pe.Addresses = &symaddr.Resolver{
		Router: pe.router, Program: pe.options.Program, NoGlobals: settings.Globals == "none", OtherPrograms: job.OtherPrograms,
	}
	pe.Operations, pe.strategy = core{pe}, plainStrategy(pe.router)
	if settings.Check {
		addChecking(pe)
	}
	pe.workspace = collective.NewWorkspace(collective.Options{
		Addresses: pe.Addresses, Layout: job.Layout, Hosts: job.Hosts, SharedGlobals: job.SharedGlobals, Settings: settings.Core,
	})
	pe.setsBySync.Store(job.Threaded)
	pe.messages = message.NewService(message.Options{
		Router: pe.router, Layout: job.Messages, Failure: pe.members.Err, Exits: monitored{pe}.Exits, Failed: pe.options.Process.Failed,
	})
	addPredefinedTeams(pe)
	heapOptions := symheap.Options{
		Owner: heapOwner{pe}, Router: pe.router, World: pe.world.group, File: job.File,
		Size: job.HeapSize, Spare: job.Margins, Remedy: job.HeapRemedy, Backing: job.Backing, Machine: job.Machine,
		HugePages: settings.HugePages,
	}
	var lockStamp uint32
	if pe.members.IsElastic() {
		heapOptions.Agree = pe.agree
		lockStamp = lock.Stamp(pe.members.Epoch())
	}
	if previous == nil {
		pe.Heap = symheap.New(heapOptions)
	} else {
		pe.Heap = previous.Heap.Successor(heapOptions)
		pe.teams.follow(&previous.teams)
		pe.contexts.follow(&previous.contexts)
		pe.requests = previous.requests
	}
	pe.locks = lock.NewService(lock.Options{
		Addresses: pe.Addresses, Context: pe.service, PEs: pe.world.Members(), Stamp: lockStamp, Threaded: pe.threads.concurrent,
	})
	pe.Accelerator = &Accelerator{pe: pe}
}

// peerMapped follows the first use of a deferred neighbour. After a failure the operation goes on without effect, so the
// program must hear of it as of one on a stream.
func (pe *PE) peerMapped(rank int, failure error) {
	if failure == nil {
		pe.options.Listener.PeerMapped(rank)
		return
	}
	if pe.members.Err() != nil {
		return
	}
	if diag.CodeOf(failure) == diag.PEFailed {
		time.Sleep(stream.DeathGrace) // if the PE has died, the launcher's message about that says more
	}
	pe.options.Process.FailedOnStream(pe.threads.Calling(), failure)
	pe.members.Fail(failure)
}

// addPredefinedTeams needs no exchange, since every PE takes its first two slots for them.
func addPredefinedTeams(pe *PE) {
	hosts := pe.job.Hosts
	var everyone, neighbours []int
	for rank, host := range hosts {
		everyone = append(everyone, rank)
		if host == hosts[pe.Rank()] {
			neighbours = append(neighbours, rank)
		}
	}
	add := func(name string, key uint64, members []int) *Team {
		slot, _ := pe.workspace.TakeSlot()
		return newTeam(pe, pe.workspace.NewGroup(name, key, members, slices.Repeat([]collective.Slot{slot}, len(members))))
	}
	pe.world = add("SHMEM_TEAM_WORLD", collective.Key(0), everyone)
	add("SHMEM_TEAM_SHARED", collective.Key(1, uint64(neighbours[0])), neighbours)
	pe.defaultContext, _ = pe.world.NewContext() // the first has a handle
}

// connect starts the network, on all PEs together. A fault that it cannot repair spoils the world.
func connect(pe *PE) error {
	return pe.job.Connect(pe.router, func(err error) {
		if !pe.members.IsElastic() { // there the next world repairs it
			pe.options.Process.Failed(diag.Call{}, err)
		}
		pe.members.Fail(err)
	})
}
