package startup

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/membership"
	"goshmem/impl/transport"
	"goshmem/impl/transport/tcp"
	"goshmem/impl/transport/transporttest"
)

// faults is what goes wrong with PE 1's stand-in for UCX.
type faults struct {
	open, setPeers, connect error
	silentRounds            int
}

// standIn takes UCX's place, over TCP.
type standIn struct {
	transport.Transport
	faults
	config transport.Config
	open   *atomic.Int32
}

func (s *standIn) SetPeers(first int, addresses [][]byte) error {
	return errors.Join(s.setPeers, s.Transport.SetPeers(first, addresses))
}

func (s *standIn) Greet([]int) {}

func (s *standIn) AwaitGreetings(_ time.Duration, last bool) (bool, error) {
	if s.connect != nil {
		go s.config.Fail(s.connect)
		return false, s.connect
	}
	s.silentRounds--
	if s.silentRounds >= 0 && last {
		return false, errors.New("nothing arrives")
	}
	return s.silentRounds < 0, nil
}

func (s *standIn) Close(barrier func() error) error {
	s.open.Add(-1)
	return s.Transport.Close(barrier)
}

// outcome is how three PEs on three hosts have connected.
type outcome struct {
	names    [3]string
	errs     [3]error
	warnings chan string
	openUCX  atomic.Int32
}

// connectWith also has each PE of a job that has started reach the next.
func connectWith(t *testing.T, choice string, broken faults) *outcome {
	result := &outcome{warnings: make(chan string, 9)}
	openUCX := func(config transport.Config) (transport.Transport, error) {
		s := &standIn{config: config, open: &result.openUCX}
		if config.Rank == 1 {
			s.faults = broken
		}
		if s.faults.open != nil {
			return nil, s.faults.open
		}
		s.open.Add(1)
		var err error
		s.Transport, err = tcp.Open(config)
		return s, err
	}
	var running sync.WaitGroup
	pes := make(transporttest.Job, 3)
	for rank, session := range bootstrap.Local(3) {
		settings := config.Defaults()
		settings.Transport = choice
		pe := &transporttest.PE{Memory: transporttest.NewMemory(t, 4096)}
		pes[rank] = pe
		t.Cleanup(func() { session.Close() })
		running.Go(func() {
			j := &Job{Facts: Facts{Hosts: []int{0, 1, 2}, useUCX: true, reach: transport.ReachLoopback}, options: Options{
				World: membership.New(session, func() error { return nil }), Settings: &settings, Warn: func(text string) { result.warnings <- text },
			}}
			pe.Transport, result.errs[rank] = j.chooseTransport(openUCX, transport.Config{
				Rank: rank, Size: 3, Reach: j.reach, Settings: settings.Network, Target: pe.Memory,
				Fail: func(err error) { t.Errorf("PE %d heard of a fault: %v", rank, err) },
				Wait: func(done func() bool, _ func() string) error { pe.Wait(done); return nil },
			})
			result.names[rank] = j.TransportName()
		})
	}
	running.Wait()
	if errors.Join(result.errs[:]...) == nil {
		for rank, pe := range pes {
			pe.Channel = pe.NewChannel()
			pe.Fetch((rank+1)%3, transporttest.Heap(0), transporttest.Add(7))
			assert.EqualValues(t, 7, pes[(rank+1)%3].Word(transporttest.Heap(0)))
		}
		pes.Close()
	}
	assert.Zero(t, result.openUCX.Load(), "stand-ins are left open")
	return result
}

var brokenUCX = map[string]faults{
	"no library":      {open: errors.New("no library")},
	"a bad address":   {setPeers: errors.New("a bad address")},
	"no endpoint":     {connect: errors.New("no endpoint")},
	"nothing arrives": {silentRounds: 1000},
}

func TestAllPEsFallBackWithOneWarning(t *testing.T) {
	for cause, broken := range brokenUCX {
		result := connectWith(t, "auto", broken)
		require.NoError(t, errors.Join(result.errs[:]...), cause)
		assert.Equal(t, [3]string{"tcp", "tcp", "tcp"}, result.names)
		require.Len(t, result.warnings, 1)
		assert.Contains(t, <-result.warnings, "on PE 1, "+cause+". SHMEM_UCX_LIBRARY=none")
	}
}

func TestUCXThatWasAskedForIsNotReplaced(t *testing.T) {
	for cause, broken := range brokenUCX {
		result := connectWith(t, "ucx", broken)
		for _, err := range result.errs {
			require.ErrorContains(t, err, cause)
		}
		assert.Empty(t, result.warnings)
	}
}

func TestALateGreetingKeepsUCX(t *testing.T) {
	result := connectWith(t, "auto", faults{silentRounds: 3})
	require.NoError(t, errors.Join(result.errs[:]...))
	assert.Equal(t, [3]string{"ucx", "ucx", "ucx"}, result.names)
	assert.Empty(t, result.warnings)
}

func TestPartnersAreMutualAndJoinAllHosts(t *testing.T) {
	assert.Empty(t, partners([]int{0, 0}, 1))
	for _, hosts := range [][]int{{0, 1}, {0, 1, 2, 3, 4, 5, 6}, {0, 0, 0, 0, 4}, {0, 1, 2, 0, 1, 2, 6, 6, 6, 6, 10}} {
		ends, reached := 0, map[int]bool{0: true}
		for rank := range hosts {
			mine := partners(hosts, rank)
			assert.NotEmpty(t, mine)
			ends += len(mine)
			for _, partner := range mine {
				assert.NotEqual(t, hosts[rank], hosts[partner])
				assert.Contains(t, partners(hosts, partner), rank)
				reached[hosts[partner]] = reached[hosts[partner]] || reached[hosts[rank]]
			}
		}
		assert.LessOrEqual(t, ends, 2*len(hosts))
		assert.False(t, slices.ContainsFunc(hosts, func(host int) bool { return !reached[host] }), "%v", hosts)
	}
}

func TestGreetingsGetTheirShareOfThePeerTimeout(t *testing.T) {
	for settings, seconds := range map[config.Network]time.Duration{
		{Transport: "auto", PeerTimeout: time.Minute}: 10,
		{Transport: "auto"}:                           5,
		{Transport: "ucx", PeerTimeout: time.Minute}:  60,
		{Transport: "ucx", PeerTimeout: time.Second}:  5,
		{Transport: "ucx"}:                            30,
	} {
		assert.Equal(t, seconds*time.Second, greetingLimit(settings), "%+v", settings)
	}
}
