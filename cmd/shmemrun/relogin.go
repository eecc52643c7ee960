package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
)

const (
	jumpsPerRound  = 2                      // other hosts through which one round of logins tries
	roundPause     = 500 * time.Millisecond // after a round in which all failed
	refusalsToLose = 3                      // rounds, which outlasts a restart of sshd
)

// way is one way to log in to a host.
type way struct {
	options  []string // for OpenSSH
	jump     string   // the host that it leads through, if any
	byName   bool     // an address may belong to another machine too, so only a name proves that the agent is gone
	borrowed bool     // from shmemrun, by an agent
}

func (w way) isDirect() bool { return w.jump == "" && !w.borrowed }

var directWay = way{byName: true}

// race is a set of logins to one host, of which the first to reach an agent is used.
type race struct {
	host      *remoteHost
	arguments []string
	results   chan attempt
	pending   int
	over      context.Context
	end       context.CancelFunc // aborts the logins that are still under way
}

type attempt struct {
	way
	shell *shell
	err   error
}

func (h *remoteHost) newRace(arguments ...string) *race {
	r := &race{host: h, arguments: arguments, results: make(chan attempt)}
	r.over, r.end = context.WithCancel(h.ctx)
	return r
}

// enter starts a login by each way. Each gives one result.
func (r *race) enter(ways ...way) {
	for _, w := range ways {
		r.pending++
		s, err := r.host.login(w, r.arguments...)
		go r.run(attempt{w, s, err})
	}
}

func (r *race) run(a attempt) {
	if a.err == nil {
		keep := context.AfterFunc(r.over, a.shell.abort)
		a.err = a.shell.awaitAgent()
		keep()
	}
	select {
	case r.results <- a:
	case <-r.over.Done():
		if a.shell != nil {
			a.shell.abort()
		}
	}
}

// awaitFirstLogin returns the login that has started the agent. It goes through other hosts if the direct one, which is
// under way, finds no route or takes long.
func (h *remoteHost) awaitFirstLogin(r *race) (attempt, error) {
	defer r.end()
	if h.logins.ofAgent() {
		return h.awaitAgentsLogin(r)
	}
	var directFailure error
	jumped := false
	for r.pending > 0 {
		select {
		case <-h.ctx.Done():
			return attempt{}, context.Cause(h.ctx)
		case <-h.silent:
		case a := <-r.results:
			r.pending--
			if a.err == nil {
				return a, nil
			}
			if a.jump != "" {
				continue
			}
			if directFailure = a.err; !says(a.err, "ssh: connect to host") {
				return attempt{}, directFailure
			}
		}
		if !jumped {
			jumped = true
			r.enter(h.jumps()...)
		}
	}
	return attempt{}, directFailure
}

// awaitAgentsLogin tries only the direct way, and not for long, since shmemrun can log in in its place.
func (h *remoteHost) awaitAgentsLogin(r *race) (attempt, error) {
	select {
	case <-h.ctx.Done():
	case <-time.After(h.logins.patience):
	case a := <-r.results:
		if a.err == nil {
			return a, nil
		}
	}
	return attempt{}, errUnreached
}

// awaitNextLogin returns the login that is to replace one, when that has ended or fallen silent.
func (h *remoteHost) awaitNextLogin(current *shell, ended <-chan error) (attempt, error) {
	var (
		closed   error // what the current login said as it ended
		refusals int
		refusal  error
		pause    <-chan time.Time
	)
	r := h.newRace(relayFlag, h.Agent)
	defer r.end()
	for {
		select {
		case <-h.ctx.Done():
			return attempt{}, context.Cause(h.ctx)
		case err := <-ended:
			if closed = current.failure(); !isBreak(err) || h.finished.Load() {
				return attempt{}, closed
			}
			r.enter(directWay)
		case <-h.silent:
			r.enter(h.ways()...)
		case <-pause:
			r.enter(h.ways()...)
		case a := <-r.results:
			r.pending--
			switch {
			case a.err == nil && (closed != nil || h.silence.Load() > 0):
				return a, nil
			case a.err == nil: // the current one has recovered
				a.shell.abort()
			case closed == nil:
			case a.byName && says(a.err, errAgentGone.Error()):
				return attempt{}, closed
			case a.shell != nil && a.byName && a.isDirect():
				failure := a.shell.failure()
				h.lastLogin.Store(&failure)
				if isRefusal(a.shell, failure) {
					refusals++
					refusal = failure
				}
			}
			if closed == nil || r.pending > 0 {
				continue
			}
			if refusals >= refusalsToLose {
				return attempt{}, fmt.Errorf("its connection has closed, and it refuses a new one: %w", refusal)
			}
			pause = time.After(min(roundPause, heartbeatInterval(h.PeerTimeout)))
		}
	}
}

// isRefusal tells a login that has failed for good from one that the network may yet let through.
func isRefusal(ended *shell, failure error) bool {
	const sshsOwnFailure = 255
	fromTheHost := ended.status.Exited() && ended.status.ExitStatus() != 0 && ended.status.ExitStatus() != sshsOwnFailure
	return fromTheHost || says(failure, "Connection refused", "Permission denied", "Access denied", "Host key verification failed")
}

func says(err error, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// ways returns a round of logins: by the host's name, by each of its addresses, through other hosts, and from shmemrun.
func (h *remoteHost) ways() []way {
	ways := []way{directWay}
	if addresses := h.addresses.Load(); addresses != nil && len(*addresses) > 1 {
		alias := h.keyName()
		for _, address := range *addresses {
			ways = append(ways, way{options: []string{"-oHostName=" + address, "-oHostKeyAlias=" + alias, "-oControlPath=none"}})
		}
	}
	if h.logins.ofAgent() {
		ways = append(ways, way{byName: true, borrowed: true})
	}
	return append(ways, h.jumps()...)
}

// jumps returns logins through a few other hosts, chosen anew each time, and first among those that answer directly.
func (h *remoteHost) jumps() (ways []way) {
	var answering, doubtful []*remoteHost
	for _, other := range h.logins.liveHosts() {
		switch {
		case other.name == h.name:
		case other.direct.Load() && other.silence.Load() < heartbeatsToFailOver:
			answering = append(answering, other)
		default:
			doubtful = append(doubtful, other)
		}
	}
	for _, hosts := range [][]*remoteHost{answering, doubtful} {
		for _, i := range rand.Perm(len(hosts))[:min(len(hosts), jumpsPerRound-len(ways))] {
			ways = append(ways, jumpThrough(h.logins.shell, hosts[i].name))
		}
	}
	return ways
}

// jumpThrough does what ProxyJump does, which would drop the options of SHMEM_SSH on the first hop.
func jumpThrough(shell []string, host string) way {
	quote := func(words ...string) string { return strings.ReplaceAll(shellquote.Join(words...), "%", "%%") }
	proxy := fmt.Sprintf("-oProxyCommand=%s -W '[%%h]:%%p' %s", quote(shell...), quote(host))
	return way{options: []string{proxy, "-oControlPath=none"}, jump: host, byName: true}
}
