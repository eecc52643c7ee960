package netns

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// SSH describes the logins that ServeSSH has set up.
type SSH struct {
	Command string // an ssh that knows the hosts by name, and their keys
	Home    string // the home folder of a login
}

// ServeSSH runs an sshd on each host, with keys of its own, until the test ends.
func ServeSSH(t testing.TB, hosts []*Host) SSH {
	t.Helper()
	server := harness.Need(t, "/usr/sbin/sshd", "openssh-server")
	home := t.TempDir()
	in := func(name string) string { return filepath.Join(home, name) }
	for _, key := range []string{"host", "user"} {
		harness.Command{Args: []string{harness.Need(t, "ssh-keygen", "openssh-client"), "-q", "-t", "ed25519", "-N", "", "-f", in(key)}}.Run(t).RequireSuccess(t)
	}
	hostKey, err := os.ReadFile(in("host.pub"))
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll("/run/sshd", 0o755), "sshd insists on this empty folder")
	write(t, in("sshd_config"), fmt.Sprintf(`HostKey %[1]s/host
AuthorizedKeysFile %[1]s/user.pub
AuthenticationMethods publickey
KexAlgorithms curve25519-sha256
StrictModes no
PermitUserRC no
PidFile none
SetEnv HOME=%[1]s
`, home))
	var client, known strings.Builder
	fmt.Fprintf(&client, "IdentityFile %[1]s/user\nIdentityAgent none\nUserKnownHostsFile %[1]s/known_hosts\nUpdateHostKeys no\n", home)
	for _, h := range hosts {
		fmt.Fprintf(&client, "Host %s\n  HostName %s\n  HostKeyAlias %[1]s\n", h.Name, h.Addresses[0])
		fmt.Fprintf(&known, "%s,%s %s", h.Name, h.Addresses[0], hostKey)
		words := h.Command(server, "-D", "-f", in("sshd_config"), "-E", in(h.Name+".log"))
		daemon := exec.Command(words[0], words[1:]...)
		daemon.SysProcAttr = &syscall.SysProcAttr{}
		require.NoError(t, background(t, daemon))
		t.Cleanup(h.endLogins)
	}
	write(t, in("ssh_config"), client.String())
	write(t, in("known_hosts"), known.String())
	for _, h := range hosts {
		require.Eventually(t, func() bool {
			log, _ := os.ReadFile(in(h.Name + ".log"))
			return strings.Contains(string(log), "Server listening on 0.0.0.0")
		}, time.Minute, 5*time.Millisecond, "sshd did not start")
	}
	return SSH{Command: "ssh -F " + in("ssh_config"), Home: home}
}

// endLogins ends the sshd processes that still wait for a client on an unplugged network.
func (h *Host) endLogins() {
	for pid, name := range h.everything() {
		if isServer(name) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have ended
		}
	}
}

func isServer(name string) bool { return strings.HasPrefix(name, "sshd") }
