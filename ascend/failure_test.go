package ascend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/ascend/internal/acl"
	"goshmem/impl/agree"
	"goshmem/impl/device"
	"goshmem/impl/device/devicetest"
	"goshmem/impl/memory"
)

var errWrongData = errors.New("wrong data")

// exercise takes a PE through every kind of operation, and returns its first failure. As with the core, a failure on
// one PE ends the work of all.
func (p *pe) exercise() error {
	background := make(chan error, 1)
	options := p.options()
	options.Fail = func(err error) { background <- err }
	s, err := p.tryOpen(options, InstanceOptions{Size: 1, Engines: MTE})
	if err != nil {
		return err
	}
	err = agree.Outcome(p, cmp.Or(p.moveData(s), s.PublishTeam(1, []int{0, 1}), s.RetireTeam(1), s.workOnStream()))
	if err == nil && acl.Require(&p.acl.DestroyRegisterCallback) == nil { // else a graph's words are left by design
		err = agree.Outcome(p, p.replayWork(s))
	}
	if err == nil && p.settings.DeviceSharing == "vmm" {
		err = s.use(s.OpenHostHeap, p)
	}
	if err = cmp.Or(err, s.close()); len(background) > 0 {
		return <-background
	}
	return err
}

func (p *pe) moveData(s *stack) error {
	const n = 9 << 10
	data, back := devicetest.Pattern(p.rank, n), make([]byte, n)
	rows := memory.Shape{Rows: 2, RowBytes: 8, LocalPitch: 64, RemotePitch: 64}
	if err := cmp.Or(
		s.queue.Put(p.next(), s.start, memory.Pointer(data), memory.Contiguous(n)),
		s.queue.Put(p.next(), s.start, memory.Pointer(data), rows),
		s.queue.Get(p.next(), s.start, memory.Pointer(back), memory.Contiguous(n)),
		s.queue.Get(p.next(), s.start+1, memory.Pointer(back[1:]), rows),
		s.queue.Drain(nil),
	); err != nil {
		return err
	}
	if !bytes.Equal(data, back) {
		return errWrongData
	}
	return s.queue.(device.Reducer).Reduce(s.start+n, s.start, 8, []int{0, 1}, memory.Sum, memory.Int32)
}

func (s *stack) workOnStream() error {
	return cmp.Or(
		s.heap.OnStream(0, func(context.Context) {}),
		s.engine.WithContext(func() error { return s.driver.SynchronizeStream(0) }))
}

// failable lists every call that the binding can make, and the tasks on streams.
func failable() []string {
	names := []string{"task"}
	for _, group := range []reflect.Type{reflect.TypeFor[acl.Required](), reflect.TypeFor[acl.Optional]()} {
		for field := range group.Fields() {
			names = append(names, acl.Symbol(field))
		}
	}
	return names
}

// failOneCall runs exercise with the nth call of a name failing on PE 1, and reports whether that call was made.
func (p *pe) failOneCall(name string, nth int) bool {
	rule := fmt.Sprintf("%s:%d", name, nth)
	before := p.count("injected")
	p.warnings, p.notes = nil, nil
	if p.rank == 1 {
		p.failBy(rule)
	}
	err := p.exercise()
	p.failBy("")
	injected, exchangeErr := agree.Values(p, p.count("injected") > before, nil)
	require.NoError(p, exchangeErr)
	p.requireNoLeak(rule)
	require.NotErrorIs(p, err, errWrongData, rule)
	if !injected[1] {
		require.NoError(p, err, rule)
		return false
	}
	if p.rank != 1 {
		return true
	}
	report := fmt.Sprint(err, p.warnings, p.notes)
	switch name {
	case "task":
		require.Regexp(p, "aclrtSynchronizeStream failed .* an earlier acl(rt|mdlRI).* failed on the stream", report, rule)
	case "aclrtGetSocName":
		require.Contains(p, report, name+" gave no name: ACLEMU_FAIL asked", rule)
	default:
		require.Contains(p, report, name+" failed with code 507899 (driver error): ACLEMU_FAIL asked", rule)
	}
	return true
}

func TestFailingEachCallInTurn(t *testing.T) {
	forEachSharing(t, job{pes: 2, env: []string{"SHMEM_DEVICE_CHUNK=4k", "ACLEMU_DELAY_US=0"}}, func(p *pe) {
		names := failable()
		if p.settings.DeviceSharing == "ipc" { // the other calls are the same as with vmm
			differs := regexp.MustCompile("^aclrt(Ipc.*|Malloc|Free)$")
			names = slices.DeleteFunc(names, func(name string) bool { return !differs.MatchString(name) })
		}
		failures := 0
		for _, name := range names {
			for nth := 1; p.failOneCall(name, nth); nth++ {
				failures++
			}
		}
		require.Greater(p, failures, 20)
	})
}
