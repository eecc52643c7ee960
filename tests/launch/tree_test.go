package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/tests/harness"
)

// mockTree is a job of one PE on each of the hosts a to g, which are all this machine, with a fan-out of 2.
type mockTree struct {
	harness.Command
	log string
}

// treeLogins are those of a mockTree, each as "from to". The launcher's host is "top".
var treeLogins = []string{"top a", "a b", "a c", "top d", "d e", "d f", "f g"}

var flatLogins = []string{"top a", "top b", "top c", "top d", "top e", "top f", "top g"}

// newMockTree has its remote shell go through the branches of a case statement on "from to" before each login.
func newMockTree(t *testing.T, branches string, arguments ...string) mockTree {
	shell := writeFile(t, filepath.Join(t.TempDir(), "ssh"), `#!/bin/sh
login="${MOCK:-top} $1"
case $login in `+branches+` esac
echo $login >>$0.log
exec env -i PATH="$PATH" MOCK="$1" sh -c "$2"`)
	job := shmemrun(t, append([]string{"--fan-out", "2", "-H", "a,b,c,d,e,f,g"}, arguments...)...)
	job.Env = []string{"SHMEM_SSH=" + shell, "SHMEM_INTERFACES=lo"}
	return mockTree{job, shell + ".log"}
}

func (m mockTree) logins(t *testing.T) []string { return lines(harness.Read(t, m.log)) }

func parentOf(t testing.TB, pid int) int {
	status := harness.Read(t, fmt.Sprintf("/proc/%d/status", pid))
	parent, err := strconv.Atoi(regexp.MustCompile(`PPid:\s*(\d+)`).FindStringSubmatch(status)[1])
	require.NoError(t, err)
	return parent
}

func TestShapeOfTheTree(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	const refuse = `echo Permission denied >&2; exit 255;;`
	withoutF := []string{"top a", "a b", "a c", "top d", "d e", "top f", "top g"}
	for name, c := range map[string]struct {
		branches, flags string
		logins          []string
	}{
		"as planned":                {"", "", treeLogins},
		"a chain":                   {"", "--fan-out 1", []string{"top a", "a b", "b c", "c d", "d e", "e f", "f g"}},
		"flat":                      {"", "--fan-out 0", flatLogins},
		"flat, in Open MPI's words": {"", "--mca plm_rsh_no_tree_spawn 1", flatLogins},
		"an elastic job is flat":    {"", "--elastic", flatLogins},
		"no host accepts another":   {"top*) ;; *) " + refuse, "", flatLogins},
		"one login is refused":      {`"d f") ` + refuse, "", withoutF},
		"one login hangs":           {`"d f") exec sleep 600;;`, "", withoutF},
	} {
		harness.Parallel(t, name, func(t *testing.T) {
			job := newMockTree(t, c.branches, append(strings.Fields(c.flags), program)...)
			r := job.Run(t)
			requireJob(t, 7, r)
			assert.Empty(t, r.Stderr)
			assert.ElementsMatch(t, c.logins, job.logins(t))
		})
	}
	harness.Parallel(t, "the hosts have no such shell", func(t *testing.T) {
		job := newMockTree(t, "top*) PATH=/usr/bin:/bin;;", program)
		shell := filepath.Join(filepath.Dir(job.log), "shell-of-the-launcher")
		require.NoError(t, os.Symlink("ssh", shell))
		job.Env = append(job.Env, "SHMEM_SSH="+filepath.Base(shell), "PATH="+filepath.Dir(shell)+":"+os.Getenv("PATH"))
		job.log = shell + ".log"
		requireJob(t, 7, job.Run(t))
		assert.ElementsMatch(t, flatLogins, job.logins(t))
	})
}

func TestTrafficOfATree(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	logOf := func(flags ...string) string {
		r := newMockTree(t, "", append(flags, "-x", "SHMEM_DEBUG=1", program)...).Run(t)
		requireJob(t, 7, r)
		return r.Stderr
	}
	tree, flat := logOf(), logOf("--fan-out", "0")
	for process, connections := range map[string]int{"the launcher": 2, "the agent of PE 3 ": 3, "the agent of PE 5 ": 2, "the agent of PE 6 ": 1} {
		assert.Equal(t, connections, trafficOf(t, tree, process).connections, process)
	}
	assert.Equal(t, 7, trafficOf(t, flat, "the launcher").connections)
	assert.Less(t, trafficOf(t, tree, "the launcher").sent, trafficOf(t, flat, "the launcher").sent*2/3)
}

func TestInputAndOutputInATree(t *testing.T) {
	t.Parallel()
	job := newMockTree(t, "", "--stdin", "6", "--tag-output", "--map-by", "node", "-np", "14", "sh", "-c", `echo $MOCK $(cat) >&2; seq 20000`)
	job.Stdin = "input"
	r := job.Run(t).RequireSuccess(t)
	next := map[string]int{}
	for _, line := range lines(r.Stdout) {
		tag, number, _ := strings.Cut(line, " ")
		next[tag]++
		if number != strconv.Itoa(next[tag]) {
			require.Fail(t, "a line is lost or doubled", "before %s", line)
		}
	}
	var hosts []string
	for pe := range 14 {
		assert.Equal(t, 20000, next[fmt.Sprintf("[%d]", pe)])
		hosts = append(hosts, fmt.Sprintf("[%d] %c", pe, 'a'+pe%7))
	}
	hosts[6] += " input"
	assert.ElementsMatch(t, hosts, lines(r.Stderr))
}

func TestEndsOfATree(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	harness.Parallel(t, "messages name the host", func(t *testing.T) {
		requireOneLine(t, newMockTree(t, "", program, "raise", "9").Run(t), 137, "shmemrun: PE 6 on g was killed by signal 9")
		unknown := `*g) echo "$login: no such host" >&2; exit 255;;`
		requireOneLine(t, newMockTree(t, unknown, program).Run(t), 1, "shmemrun: cannot start on g: top g: no such host")
		requireOneLine(t, newMockTree(t, "", "-np", "6", program, ":", "-np", "1", "./absent").Run(t), 127, "shmemrun: on g: cannot find")
		requireOneLine(t, newMockTree(t, "", "sh", "-c", `[ $MOCK = g ] || exec "$0"`, program).Run(t), 1, "PE 6 exited without calling shmem_init")
	})
	harness.Parallel(t, "a global exit", func(t *testing.T) {
		r := newMockTree(t, "", program, "global-exit", "42").Run(t)
		assert.Equal(t, 42, r.Status)
		assert.ElementsMatch(t, each(7, "buffered {pe}"), lines(r.Stdout))
	})
	harness.Parallel(t, "an end while a login hangs", func(t *testing.T) {
		job := newMockTree(t, `*f) exec sleep 600;;`, "sh", "-c", `[ $MOCK != e ] || exit 3`)
		requireOneLine(t, job.Run(t), 3, "PE 4 on e exited with status 3")
	})
	whileHolding := func(name string, test func(*testing.T, *running, map[int]int)) {
		harness.Parallel(t, name, func(t *testing.T) {
			r := start(t, newMockTree(t, "", program, "hold", string(newStartFile(t))).Command)
			pids, agents := r.holding(t, 7), map[int]int{}
			for pe, pid := range pids {
				agents[pe] = parentOf(t, pid)
			}
			test(t, r, pids)
			awaitState(t, pids, 'Z')
			awaitState(t, agents, 'Z')
		})
	}
	whileHolding("a report, Ctrl-Z and Ctrl-C", func(t *testing.T, r *running, pids map[int]int) {
		r.signal(t, unix.SIGUSR1)
		r.stderr.await(t, `PEs? \S*6: in application code`, 1)
		r.signal(t, unix.SIGTSTP)
		awaitState(t, pids, 'T')
		awaitState(t, map[int]int{0: r.Process.Pid}, 'T')
		r.signal(t, unix.SIGCONT)
		r.signal(t, unix.SIGINT)
		assert.Equal(t, 130, r.result(t).Status)
	})
	for host, pe := range map[string]int{"f": 5, "g": 6} {
		whileHolding("a killed agent on "+host, func(t *testing.T, r *running, pids map[int]int) {
			require.NoError(t, unix.Kill(parentOf(t, pids[pe]), unix.SIGKILL))
			requireOneLine(t, r.result(t), 1, fmt.Sprint("PE ", pe))
		})
	}
}

// TestLoggingInAgainInATree has shmemrun on node0 log in to node1, and that to node2. Its cases run side by side, since they
// mostly wait.
func TestLoggingInAgainInATree(t *testing.T) {
	t.Parallel()
	var cases sync.WaitGroup
	defer cases.Wait()
	run := func(name, limit string, test func(*testing.T, cluster, *running, startFile)) {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				c, g := newCluster(t, 3), newStartFile(t)
				script := fmt.Sprintf("#!/bin/sh\n[ ! -e %s/$(uname -n).expired ] || { echo Permission denied >&2; exit 255; }\nexec %s \"$@\"\n",
					c.ssh.Home, c.ssh.Command)
				c.ssh.Command = writeFile(t, filepath.Join(t.TempDir(), "ssh"), script)
				job := c.shmemrun(t, "--fan-out", "1", "-H", "node1,node2", "sh", "-c", "[ $SHMEMRUN_RANK = 0 ] && exit; "+counting, string(g))
				job.Env = append(job.Env, limit)
				r := start(t, job)
				r.stdout.await(t, "^0\n", 1)
				require.Len(t, processesNamed(c.hosts[0], "ssh"), 1)
				test(t, c, r, g)
				awaitEmpty(t, c.hosts)
			})
		})
	}
	run("resets of either login", patient, func(t *testing.T, c cluster, r *running, g startFile) {
		resetLogin(t, c.hosts[2])
		c.hosts[0].ResetConnections(t)
		resetLogin(t, c.hosts[2])
		requireCount(t, r, g)
	})
	run("an agent borrows a login, which outlasts Ctrl-Z", limitSetting, func(t *testing.T, c cluster, r *running, g startFile) {
		writeFile(t, c.ssh.Home+"/node1.expired", "")
		resetLogin(t, c.hosts[2])
		printed := len(r.stdout.String())
		eventually(t, func() bool { return len(r.stdout.String()) > printed }, "output over the borrowed login")
		require.Len(t, processesNamed(c.hosts[0], "ssh"), 2)
		r.signal(t, unix.SIGTSTP)
		time.Sleep(peerLimit + time.Second)
		r.signal(t, unix.SIGCONT)
		requireCount(t, r, g)
	})
	run("a killed launcher dismisses all agents", patient, func(t *testing.T, _ cluster, r *running, _ startFile) {
		r.signal(t, unix.SIGKILL)
	})
	run("a cut between a parent and its child", limitSetting, func(t *testing.T, c cluster, r *running, g startFile) {
		c.hosts[1].Cut(t, c.hosts[2])
		time.Sleep(peerLimit + time.Second)
		requireCount(t, r, g)
	})
	for host := 1; host <= 2; host++ {
		run(fmt.Sprint("a partition of node", host), limitSetting, func(t *testing.T, c cluster, r *running, _ startFile) {
			c.hosts[host].Unplug(t, 0, 1)
			requireOneLine(t, r.result(t), 1, fmt.Sprintf("lost node%d (PE %d): it cannot be reached", host, host-1))
		})
	}
}
