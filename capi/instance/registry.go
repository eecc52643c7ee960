// Package instance is what the front ends share: the registry of this process's instances, the table that the direct
// path follows, and the decision whether an error ends the job. It names no front end.
package instance

import (
	"cmp"
	"sync"
	"sync/atomic"

	"goshmem/capi/guest"
	"goshmem/impl"
	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/diag"
)

// Default is the id of the instance that front ends share unless a program asks for another.
const Default = 0

// Instance is this process's part in one job.
type Instance struct {
	ID uint64
	PE *impl.PE
	// FinalizeAtExit, if set, is the call in whose name the instance is finalized when the process exits.
	FinalizeAtExit *diag.Call

	session    bootstrap.Session
	process    *process
	users      int      // initialisations that no Release has matched
	prepared   bool     // PrepareRelease has ended the PE's operations
	extensions sync.Map // what front ends keep with it, by its type
}

var registry struct {
	current atomic.Pointer[Instance]          // the one that calls go to
	job     atomic.Pointer[bootstrap.Session] // the session that the current one has, or that the last one had
	byID    sync.Map

	sync.Mutex                    // for the rest, and for every start, end and choice of an instance
	launcher   bootstrap.Launcher // joined until the process exits
	started    int                // PEs
}

// IDs holds the unique ids that this process has made.
var IDs bootstrap.IDs

// NewUniqueID makes one by the present settings. It clears the buffer even if it fails.
func NewUniqueID(into []byte) error { return NewUniqueIDForHost(into, "") }

// NewUniqueIDForHost is NewUniqueID for a job that knows this host by a name or an address.
func NewUniqueIDForHost(into []byte, host string) error {
	clear(into)
	settings, err := Settings()
	if err != nil {
		return err
	}
	id, err := IDs.NewUniqueIDForHost(settings.Launch, host)
	copy(into, id)
	return err
}

// Current returns the instance that calls go to, or nil.
func Current() *Instance { return registry.current.Load() }

// Find returns the instance with an id, or nil.
func Find(id uint64) *Instance {
	found, _ := registry.byID.Load(id)
	in, _ := found.(*Instance)
	return in
}

// PE returns the PE that a call goes to.
func PE(call diag.Call) (*impl.PE, error) {
	if in := Current(); in != nil {
		return in.PE, nil
	}
	return nil, frontEndOf(call).NoInstance()
}

// Join finds the other PEs of a job. A session that comes with an error is closed by the registry.
type Join func(Joining) (bootstrap.Session, error)

// Joining is what a Join may use.
type Joining struct {
	bootstrap.Options // with the settings and the context filled in
	environment       config.Environment
}

// Launched is the Join of the job that a launcher has started.
func Launched(j Joining) (bootstrap.Session, error) {
	return registry.launcher.Session(j.environment, j.Settings.Launch)
}

// Request is a front end's initialisation.
type Request struct {
	ID       uint64
	Threaded bool // threads may call at the same time
	Join     Join
	// NoGlobals overrides the setting for global variables: they are not symmetric.
	NoGlobals bool
	// ReportFailures is bootstrap.Options.ReportFailures, for a Join that passes those options on.
	ReportFailures bool
	// StartError, if set, gives an error of a PE's start the front end's own code.
	StartError func(error) error
	// Extend adds the front end's part to the instance, which may be in use already.
	Extend func(*Instance) error
}

// Acquire counts one more user of an instance. If there was none, it starts one and makes it the current one.
func Acquire(call diag.Call, request Request) (*Instance, error) {
	registry.Lock()
	defer registry.Unlock()
	in := Find(request.ID)
	if in != nil {
		if request.Threaded {
			in.PE.AllowThreads()
		}
		if err := request.Extend(in); err != nil {
			return nil, err
		}
		in.users++
		return in, nil
	}
	previousJob := registry.job.Load()
	in = &Instance{ID: request.ID, users: 1}
	err := in.start(request)
	if err == nil {
		err = request.Extend(in)
	}
	if err != nil {
		in.abandon(call)
		if previousJob != nil {
			registry.job.Store(previousJob)
		}
		return nil, err
	}
	registry.byID.Store(in.ID, in)
	if in.PE.IsElastic() {
		returnErrors() // only now, since programs seldom look whether their initialisation has failed
	}
	makeCurrent(in)
	guest.ShedStartupPages()
	return in, nil
}

func (in *Instance) start(request Request) error {
	env := Environment()
	settings, err := config.Load(env)
	if err != nil {
		return diag.Argument.Errorf("%w", err)
	}
	if request.NoGlobals {
		settings.Globals = "none"
	}
	ctx, stop := contextOfCall()
	options := bootstrap.Options{
		Settings: settings, Context: ctx, ReportFailures: request.ReportFailures, KeepFromChildren: guest.KeepFromChildren,
	}
	in.session, err = request.Join(Joining{options, env})
	stop() // later waits look for a cancellation themselves
	if diag.CodeOf(err) == diag.Cancelled {
		return impl.ErrCancelled
	} else if err != nil {
		return err
	}
	in.session = registry.launcher.Watch(in.session, env, settings.Launch)
	registry.job.Store(&in.session)
	if in.session.Rank() == 0 {
		for _, warning := range config.Unknown(env) {
			Print("shmem: " + warning)
		}
	}
	in.process = &process{session: in.session}
	in.PE, err = impl.Start(impl.Options{
		Process: in.process, Listener: publisher{in}, Session: in.session, Settings: settings, Program: program(),
		Threaded: request.Threaded, Earlier: registry.started,
	})
	registry.started++
	in.process.pe.Store(in.PE)
	if err != nil && request.StartError != nil {
		return request.StartError(err)
	}
	return err
}

// abandon closes what there is of an instance that could not be started. That first failure is the one to report.
func (in *Instance) abandon(call diag.Call) {
	if in.PE != nil {
		_ = in.PE.Finalize(call)
		_ = in.PE.Close(call)
	}
	if in.session != nil {
		_ = in.session.Close()
	}
}

// Release matches one Acquire. While other users remain it runs leave, which reports whether this user has left, and else
// it ends the instance, on all PEs together. After an error that leaves the world team working, it can be called again.
func (in *Instance) Release(call diag.Call, leave func() (bool, error)) error {
	registry.Lock()
	defer registry.Unlock()
	if in.users == 1 {
		return in.finalize(call)
	}
	left, err := leave()
	if left {
		in.users--
	}
	return err
}

// PrepareRelease does the part of the last Release that ends the PE's operations, after which their results can still be read.
// While other users remain it only waits for the world team's requests, as their barrier would.
func (in *Instance) PrepareRelease(call diag.Call, together bool) error {
	registry.Lock()
	defer registry.Unlock()
	if in.users > 1 || in.prepared {
		return in.PE.World().AwaitRequests(call)
	}
	err := in.closeExtensions(call)
	if in.hasOpenExtension() {
		return err
	}
	ended := in.PE.EndOperations(call, together)
	if diag.LeavesTeamWorking(ended) {
		return ended
	}
	in.prepared = true
	return cmp.Or(err, ended)
}

// finalize ends the instance. The caller holds the registry's lock.
func (in *Instance) finalize(call diag.Call) error {
	err := in.closeExtensions(call)
	if in.hasOpenExtension() {
		return err
	}
	var finalized error
	if !in.prepared {
		finalized = in.PE.Finalize(call)
	}
	if diag.LeavesTeamWorking(finalized) {
		return finalized
	}
	registry.byID.Delete(in.ID)
	if in == Current() {
		makeCurrent(Find(Default))
	}
	err = cmp.Or(err, finalized, in.PE.Close(call))
	if err == nil || ErrorsReturn() { // else the session has yet to carry the message that ends the job
		_ = in.session.Close() // the PE has ended, whatever becomes of its connections
	}
	return err
}

// Select directs calls to an instance, or to none. No other thread may be in the library.
func Select(in *Instance) {
	registry.Lock()
	defer registry.Unlock()
	makeCurrent(in)
}

func makeCurrent(in *Instance) {
	old := registry.current.Swap(in)
	if old == in {
		return
	}
	if old != nil {
		withdrawPE(old.PE)
	}
	if in != nil {
		publishPE(in.PE)
		registry.job.Store(&in.session)
	}
}
