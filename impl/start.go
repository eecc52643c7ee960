package impl

import (
	"slices"

	"goshmem/impl/bootstrap"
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
	"goshmem/impl/wait"
)

// Start makes this process a PE, together with the others of its session. It fails on all of them or on none.
func Start(options Options) (*PE, error) {
	pe := &PE{options: options}
	pe.members = membership.New(options.Session, pe.threads.cancelled)
	pe.threads.process, pe.threads.members = options.Process, pe.members
	pe.threads.multiple.Store(options.Threaded)
	pe.members.SetHandlers(bootstrap.Handlers{Exit: options.Process.Exit})
	profileFolder, err := prepareProfile(&pe.options)
	pe.job, err = startup.Start(startup.Options{
		World: pe.members, Settings: &pe.options.Settings, Program: options.Program, Threaded: options.Threaded, Debug: pe.debug,
		Warn: pe.warn,
	}, err)
	if err != nil {
		pe.members.Leave()
		return nil, err
	}
	pe.compose()
	if pe.job.NeedsNetwork() {
		if err := connect(pe); err != nil {
			pe.members.Leave()
			pe.job.Close()
			return nil, err
		}
	}
	report := func() string { return pe.Addresses.NameVariables(pe.monitor.Report()) }
	pe.members.SetHandlers(bootstrap.Handlers{Exit: options.Process.Exit, Report: report})
	announce(pe)
	if options.Settings.Profile != "" {
		addProfiling(pe, profileFolder)
	}
	return pe, nil
}

// compose builds the PE's parts on the job's memory.
func (pe *PE) compose() {
	job, settings := pe.job, &pe.options.Settings
	pe.monitor = diag.NewMonitor(diag.Options{
		Job: monitored{pe}, Rank: pe.Rank(), Size: pe.Size(), Timeout: settings.Timeout,
		StatusArea: job.File.Control[startup.StatusAt:][:diag.StatusSize], Sample: sampleWord(job),
	})
	pe.router = route.NewRouter(pe.Rank(), pe.Size(), &wait.Waiter{Oversubscribed: job.Oversubscribed, Monitor: pe.monitor, Thread: &pe.threads})
	pe.router.AddHostSegment(memory.Control, job.Bases.Control, startup.ProfileAt)
	pe.router.AddHostSegment(memory.Heap, job.Bases.Heap, 0)
	pe.router.AddHostSegment(memory.Globals, job.Bases.Globals, job.GlobalsSize)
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
	pe.Heap = symheap.New(symheap.Options{
		Owner: heapOwner{pe}, Router: pe.router, World: pe.world.group, File: job.File,
		Size: job.HeapSize, Spare: job.Margins, Remedy: job.HeapRemedy, Backing: job.Backing, Machine: job.Machine,
	})
	pe.locks = lock.NewService(lock.Options{
		Addresses: pe.Addresses, Context: pe.service, PEs: pe.world.Members(), Threaded: pe.threads.concurrent,
	})
	pe.Accelerator = &Accelerator{pe: pe}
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
		pe.options.Process.Failed(diag.Call{}, err)
		pe.members.Fail(err)
	})
}
