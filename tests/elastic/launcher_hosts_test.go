package elastic

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"goshmem/tests/harness/netns"
)

// onHosts makes hosts with an sshd each. The limit on silence leaves time for a login on a loaded machine.
func (r *rollCall) onHosts(count int) []*netns.Host {
	hosts := netns.New(r, count)
	r.env = append(r.env, "SHMEM_PEER_TIMEOUT=4", "SHMEM_SSH="+netns.ServeSSH(r, hosts).Command)
	return hosts
}

func (r *rollCall) startOn(h *netns.Host, flags ...string) *shmemrunProcess {
	return r.start(h.Command(r.words(flags...)...))
}

func (r *rollCall) awaitEmpty(hosts ...*netns.Host) {
	r.Helper()
	for _, h := range hosts {
		r.await(fmt.Sprint(h.Name, " to be empty"), func() bool { return len(h.Processes()) == 0 })
	}
}

func hostsOfCallees(pes []callee) (names []string) {
	for _, pe := range pes {
		names = append(names, pe.host)
	}
	return names
}

func TestLauncherOnSeveralHosts(t *testing.T) {
	rollCalls(t, map[string]func(*rollCall){
		"a lost host's PEs go to a spare one that works": func(r *rollCall) {
			hosts := r.onHosts(3)
			spares := "no-such-user@node2:2,node2:2" // the first refuses the login
			job := r.startOn(hosts[0], "--elastic", "--respawn", "3", "-np", "3", "-H", "node0,node1:2,"+spares)
			first := r.awaitWorld(3)
			r.signal(first[1].pid, unix.SIGKILL)
			replacement := r.awaitWorld(3)[2]
			assert.Equal(r, callee{replacement.pid, "node1", first[1].place}, replacement)
			hosts[1].Unplug(r, 0, 1)
			assert.Equal(r, []string{"node0", "node2", "node2"}, hostsOfCallees(r.awaitWorld(3)))
			r.awaitEmpty(hosts[1])
			r.finish(0)
			assert.Regexp(r, "(?s)lost node1: .*PE 2 on node1 was lost with its host; 1 PE remains.*cannot start on no-such-user@node2", job.stderr.String())
			r.awaitEmpty(hosts...)
		},
		"with no spare they go round the others": func(r *rollCall) {
			hosts := r.onHosts(3)
			r.startOn(hosts[0], "--elastic", "--respawn", "2", "-H", "node0,node1:2,node2")
			r.awaitWorld(4)
			for pid, name := range hosts[1].Processes() {
				if name == "shmemrun" {
					r.signal(pid, unix.SIGKILL)
				}
			}
			pes := r.awaitWorld(4)
			assert.ElementsMatch(r, []string{"node0", "node2", "node0", "node2"}, hostsOfCallees(pes))
			assert.Regexp(r, "^1/", pes[3].place)
			r.finish(0)
		},
		"a first host that never answers is a mistake": func(r *rollCall) {
			hosts := r.onHosts(2)
			job := r.startOn(hosts[0], "--elastic", "-H", "node0,no-such-user@node1")
			assert.Regexp(r, "^shmemrun: cannot start on no-such-user@node1: .*\n$", r.result(job, 1).Stderr)
		},
		"a joined shmemrun gives up a suspended job that it cannot reach again": func(r *rollCall) {
			hosts := r.onHosts(2)
			job := r.startOn(hosts[0], "--elastic", "-np", "1", "--job-file", r.jobFile)
			r.awaitWorld(1)
			joiner := r.startOn(hosts[1], "--join", r.jobFile, "-np", "1")
			pes := r.awaitWorld(2)
			r.signal(job.Process.Pid, unix.SIGTSTP)
			r.awaitState("T", pes[0], pes[1], callee{pid: job.Process.Pid})
			hosts[1].ResetConnections(r)
			assert.Contains(r, r.result(joiner, 1).Stderr, "lost the job on node0, so these PEs were ended")
			r.awaitEmpty(hosts[1])
			r.signal(job.Process.Pid, unix.SIGCONT)
			r.awaitWorld(1)
			r.finish(0)
		},
		"joining from another host outlasts a reset, and not a cut": func(r *rollCall) {
			hosts := r.onHosts(3)
			job := r.startOn(hosts[0], "--elastic", "-np", "2", "--job-file", r.jobFile)
			r.awaitWorld(2)
			joiner := r.startOn(hosts[1], "--join", r.jobFile, "-H", "node1,node2")
			pes := r.awaitWorld(4)
			assert.ElementsMatch(r, []string{"node0", "node0", "node1", "node2"}, hostsOfCallees(pes))
			hosts[1].ResetConnections(r)
			r.signal(pes[0].pid, unix.SIGUSR2)
			r.awaitWorld(3)
			assert.NotContains(r, job.stderr.String(), "lost")
			hosts[1].Unplug(r, 0, 1)
			r.awaitWorld(1)
			assert.Contains(r, r.result(joiner, 1).Stderr, "lost the job on node0, so these PEs were ended")
			r.awaitEmpty(hosts[1:]...)
			r.finish(0)
		},
	})
}
