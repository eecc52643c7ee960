package bootstrap

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
	"goshmem/impl/diag"
)

// reserve returns a loopback address that stays free: its socket is bound but does not listen.
func reserve(t *testing.T) (address string, descriptor int) {
	descriptor, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(descriptor) })
	require.NoError(t, unix.SetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	require.NoError(t, unix.Bind(descriptor, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(descriptor)
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port), descriptor
}

// joinAll runs join on n PEs at once.
func joinAll(n int, join func(Options) (Session, error)) ([]Session, []error) {
	sessions, errs := make([]Session, n), make([]error, n)
	var all sync.WaitGroup
	for rank := range n {
		all.Go(func() { sessions[rank], errs[rank] = join(Options{Rank: rank, Size: n, Settings: config.Defaults()}) })
	}
	all.Wait()
	return sessions, errs
}

func mustJoinAll(t *testing.T, n int, join func(Options) (Session, error)) []Session {
	sessions, errs := joinAll(n, join)
	for _, err := range errs {
		require.NoError(t, err)
	}
	return sessions
}

func closeAll(t *testing.T, sessions []Session) {
	each(sessions, func(s Session) { assert.NoError(t, s.Close()) })
}

func byAddress(address string) func(Options) (Session, error) {
	return func(o Options) (Session, error) { return Rendezvous(address, o) }
}

func TestRendezvous(t *testing.T) {
	checkSessions(t, func(t *testing.T, n int) []Session {
		address, _ := reserve(t)
		return mustJoinAll(t, n, byAddress(" TCP://"+address+"\r\n"))
	})
}

func TestACoordinatorThatHangsUpIsDialledAgainWithoutSIGPIPE(t *testing.T) {
	options := Options{Rank: 1, Size: 2, Settings: config.Defaults()}
	j, at := newJoiner(options, nil), localAddress(t.TempDir())
	listener, err := at.listen(0)
	require.NoError(t, err)
	go func() {
		defer listener.Close()
		for _, greeting := range []string{string(j.greetingText()), "something else"} {
			if conn, err := listener.Accept(); assert.NoError(t, err) {
				assert.NoError(t, conn.(*net.UnixConn).CloseRead())
				assert.NoError(t, control.Write(conn, control.Message{Number: control.Version, Data: []byte(greeting)}))
				conn.Close()
			}
		}
	}()
	runtime.LockOSThread() // the thread and its signal mask end with the test
	require.NoError(t, unix.PthreadSigmask(unix.SIG_BLOCK, &unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGPIPE - 1)}}, nil))
	_, err = j.connect([]socketAddress{at}, listensAlready)
	assert.ErrorContains(t, err, "another program")
	status, err := os.ReadFile("/proc/thread-self/status")
	require.NoError(t, err)
	assert.Regexp(t, `SigPnd:\s*[0-9a-f]*[02468ace][0-9a-f]{3}\n`, string(status), "bit 12 is SIGPIPE")
}

func TestRendezvousOnTheProgramsSocket(t *testing.T) {
	address, descriptor := reserve(t)
	closeAll(t, mustJoinAll(t, 2, func(o Options) (Session, error) {
		o.Socket = descriptor
		return Rendezvous(address, o)
	}))
	assert.NotZero(t, socket(descriptor).inode())
}

func TestUniqueID(t *testing.T) {
	for _, settings := range []config.Launch{{}, {IDInterface: "lo:inet4"}, {IDAddress: "127.0.0.1:0"}} {
		checkSessions(t, func(t *testing.T, n int) []Session {
			ids := make([]IDs, n)
			id, err := ids[n-1].NewUniqueID(settings)
			require.NoError(t, err)
			require.Len(t, id, IDSize)
			return mustJoinAll(t, n, func(o Options) (Session, error) { return ids[o.Rank].JoinByID(id, o) })
		})
	}
}

func TestTorchrunVariables(t *testing.T) {
	for _, oneHost := range []bool{false, true} {
		checkSessions(t, func(t *testing.T, n int) []Session {
			address, _ := reserve(t)
			var port int
			_, _ = fmt.Sscanf(address, "127.0.0.1:%d", &port)
			return mustJoinAll(t, n, func(o Options) (Session, error) {
				env := config.Environment{
					"RANK": fmt.Sprint(o.Rank), "WORLD_SIZE": fmt.Sprint(n), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": fmt.Sprint(port - 1000),
				}
				if oneHost {
					env["LOCAL_WORLD_SIZE"] = env["WORLD_SIZE"]
				}
				return Join(env, o.Settings.Launch)
			})
		})
	}
}

func TestNeverAloneWhenVariablesSayMore(t *testing.T) {
	for variables, message := range map[string]string{
		"SLURM_STEP_NUM_TASKS=4":                   "srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=2":                   "OMPI_COMM_WORLD_SIZE=2",
		"PMI_SIZE=2 PMI_RANK=0":                    "PMI_SIZE=2",
		"PMI_SIZE=2 PMI_RANK=0 PMI_FD=999":         "PMI_FD=999",
		"PMIX_NAMESPACE=job PMIX_RANK=0":           "libpmix2",
		"WORLD_SIZE=2 RANK=1":                      "MASTER_ADDR",
		"WORLD_SIZE=2 RANK=2":                      `RANK="2"`,
		"SHMEMRUN_CONTROL=999:1 SHMEMRUN_SIZE=2":   "close_fds",
		"WORLD_SIZE=2 RANK=0 SHMEM_PEER_TIMEOUT=x": "SHMEM_PEER_TIMEOUT",
	} {
		_, err := Join(config.NewEnvironment(strings.Fields(variables)), config.Launch{PMIxLibrary: "libabsent.so"})
		assert.ErrorContains(t, err, message, variables)
	}
	session, err := Join(config.Environment{"SLURM_NTASKS": "8", "RANK": "3"}, config.Launch{})
	require.NoError(t, err, "a batch script may run a program by itself")
	assert.Equal(t, 1, session.Size())
}

func TestBadArguments(t *testing.T) {
	for _, address := range []string{"", "tcp://", "127.0.0.1", "127.0.0.1:0", "127.0.0.1:70000", "udp://127.0.0.1:9", ":9000"} {
		_, err := Rendezvous(address, Options{Size: 2})
		assert.ErrorIs(t, err, ErrInvalid, address)
	}
	_, err := Rendezvous("127.0.0.1:9000", Options{Rank: 2, Size: 2})
	assert.ErrorIs(t, err, ErrInvalid)
	assert.Equal(t, diag.Argument, diag.CodeOf(err))
	var ids IDs
	_, err = ids.JoinByID(make([]byte, IDSize), Options{Size: 2})
	assert.ErrorIs(t, err, ErrInvalid)
	_, err = ids.NewUniqueID(config.Launch{IDInterface: "absent0"})
	assert.ErrorContains(t, err, "SHMEM_UID_SOCK_IFNAME")
	_, err = JoinMPI(nil, Options{})
	assert.ErrorContains(t, err, "MPI_Init")
}

func TestTimeLimits(t *testing.T) {
	address, _ := reserve(t)
	for rank, missing := range []string{"PEs 1-2", "PE 0 (" + address + ": "} {
		_, err := Rendezvous(address, Options{Rank: rank, Size: 3, Timeout: 50 * time.Millisecond})
		assert.ErrorIs(t, err, ErrTimeout)
		assert.Equal(t, diag.Timeout, diag.CodeOf(err))
		assert.ErrorContains(t, err, missing)
	}
	sessions := mustJoinAll(t, 3, func(o Options) (Session, error) {
		o.GatherTimeout = 50 * time.Millisecond
		return Rendezvous(address, o)
	})
	defer closeAll(t, sessions)
	_, err := allgather(sessions[1], nil)
	assert.ErrorIs(t, err, ErrTimeout)
	assert.ErrorContains(t, err, "PEs 0,2")
}

func TestDisagreementFailsAtOnce(t *testing.T) {
	address, _ := reserve(t)
	_, errs := joinAll(2, func(o Options) (Session, error) {
		o.Size += o.Rank
		return Rendezvous(address, o)
	})
	for _, err := range errs {
		assert.ErrorContains(t, err, "PE 1 says that the job has 3 PEs")
		assert.Equal(t, diag.Mismatch, diag.CodeOf(err))
	}
}

func TestUnauthenticatedClientsNeitherJoinNorStall(t *testing.T) {
	address, _ := reserve(t)
	closeAll(t, mustJoinAll(t, 2, func(o Options) (Session, error) {
		if o.Rank == 1 {
			_, err := Rendezvous(address, o)
			assert.ErrorContains(t, err, "another secret")
			for i := range 400 {
				if conn, err := net.Dial("tcp", address); assert.NoError(t, err) {
					defer conn.Close()
					_, _ = conn.Write(bytes.Repeat([]byte{byte(i)}, i%3*100))
				}
			}
		}
		o.Settings.BootstrapSecret = "right"
		return Rendezvous(address, o)
	}))
}

func TestDeadPeerEndsTheJob(t *testing.T) {
	for dead := range 2 {
		address, _ := reserve(t)
		sessions := mustJoinAll(t, 3, byAddress(address))
		exits := handleExits(sessions)
		each(sessions, func(s Session) { gatherRounds(t, s) })
		if m := sessions[dead].(*member); m.coordinator == nil {
			m.conn.Close()
		} else {
			for s := range m.coordinator.others {
				s.Close()
			}
		}
		for range 3 {
			assert.Equal(t, 1, receive(t, exits))
		}
		closeAll(t, sessions)
	}
}

func openDescriptors() int {
	entries, _ := os.ReadDir("/proc/self/fd")
	return len(entries)
}

// soleExchange is an exchange whose other processes take part and then do not join.
type soleExchange struct{}

func (soleExchange) Rank() int { return 0 }
func (soleExchange) Size() int { return 2 }

func (soleExchange) Share(value []byte) (func(int) ([]byte, error), error) {
	return func(int) ([]byte, error) { return value, nil }, nil
}

func TestCancellingAJoinLeavesNothingOpen(t *testing.T) {
	free, _ := reserve(t)
	silent, descriptor := reserve(t)
	require.NoError(t, unix.Listen(descriptor, 8))
	as := func(rank int, join func(Options) (Session, error)) func(Options) (Session, error) {
		return func(o Options) (Session, error) {
			o.Rank = rank
			return join(o)
		}
	}
	withAnother := func(join func(Options) (Session, error)) func(Options) (Session, error) {
		return func(o Options) (Session, error) {
			var other sync.WaitGroup
			defer other.Wait()
			other.Go(func() {
				_, err := as(0, join)(o)
				assert.Equal(t, diag.Cancelled, diag.CodeOf(err), err)
			})
			return as(1, join)(o)
		}
	}
	byID := func(o Options) (Session, error) {
		var ids IDs
		id, err := ids.NewUniqueID(config.Launch{IDInterface: "lo:inet4"})
		require.NoError(t, err)
		return ids.JoinByID(id, o)
	}
	for name, join := range map[string]func(Options) (Session, error){
		"PE 0 alone":          byAddress(free),
		"no PE 0":             as(1, byAddress(free)),
		"a silent PE 0":       as(1, byAddress(silent)),
		"two of three":        withAnother(byAddress(free)),
		"the maker of an id":  byID,
		"through an exchange": func(o Options) (Session, error) { return joinThrough(soleExchange{}, o) },
	} {
		for _, delay := range []time.Duration{0, 50 * time.Millisecond} {
			descriptors, goroutines := openDescriptors(), runtime.NumGoroutine()
			ctx, cancel := context.WithTimeout(t.Context(), delay)
			start := time.Now()
			_, err := join(Options{Size: 3, Context: ctx, Settings: config.Defaults()})
			cancel()
			assert.Equal(t, diag.Cancelled, diag.CodeOf(err), "%s: %v", name, err)
			assert.Less(t, time.Since(start), 10*time.Second, name)
			clean := func() bool { return openDescriptors() <= descriptors && runtime.NumGoroutine() <= goroutines+1 }
			assert.Eventually(t, clean, 20*time.Second, time.Millisecond, name)
		}
	}
}

func TestASessionOutlivesItsContext(t *testing.T) {
	address, _ := reserve(t)
	ctx, cancel := context.WithCancel(t.Context())
	sessions := mustJoinAll(t, 2, func(o Options) (Session, error) {
		o.Context = ctx
		return Rendezvous(address, o)
	})
	cancel()
	each(sessions, func(s Session) { gatherRounds(t, s) })
	closeAll(t, sessions)
}

func TestCyclesOnOnePortLeakNothing(t *testing.T) {
	address, _ := reserve(t)
	closeAll(t, mustJoinAll(t, 3, byAddress(address)))
	before := openDescriptors()
	_, _ = joinAll(3, func(o Options) (Session, error) {
		for range 30 {
			if session, err := Rendezvous(address, o); assert.NoError(t, err) {
				assert.NoError(t, session.Close())
			}
		}
		return nil, nil
	})
	assert.Eventually(t, func() bool { return openDescriptors() <= before }, 20*time.Second, 10*time.Millisecond)
}

func FuzzUniqueID(f *testing.F) {
	f.Add(append(randomUniqueID().encode()[:30], 4, 127, 0, 0, 1, 255))
	f.Fuzz(func(t *testing.T, id []byte) {
		if i, err := decodeUniqueID(id); err == nil && len(id) <= IDSize {
			again, err := decodeUniqueID(i.encode())
			require.NoError(t, err)
			assert.Equal(t, i, again)
		}
	})
}
