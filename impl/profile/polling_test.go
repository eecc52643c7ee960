package profile

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASampleIsJudgedByTheCallsAfterIt(t *testing.T) {
	const us, loop, other = time.Microsecond, Place(5), Place(6)
	always := func(effect Effect) func(uint64) Trace {
		return func(uint64) Trace { return Trace{Detail: Detail{Effect: effect}, Word: 8, Value: 1} }
	}
	varying := func(effect Effect, period uint64) func(uint64) Trace {
		return func(i uint64) Trace { return Trace{Detail: Detail{Effect: effect}, Value: 1 + i%period} }
	}
	for name, c := range map[string]struct {
		call             func(i uint64) Trace
		place            Place
		work, sleep, gap time.Duration // before the first call, and between calls
		length           time.Duration // of each call
		acted, polling   bool
	}{
		"failed tests":                  {call: always(Miss), place: InProgram, polling: true},
		"in a failed test":              {call: always(Miss), place: loop, work: 100 * us, polling: true},
		"counting a failed test":        {call: always(Miss), place: InProfile, polling: true},
		"one word":                      {call: always(Read), place: InProgram, polling: true},
		"several words":                 {call: varying(Read, 5), place: InProgram, polling: true},
		"queries in the same state":     {call: varying(Idle, 3), place: InProgram, polling: true},
		"a word that changes":           {call: varying(Read, 1000), place: InProgram},
		"queries in a changing state":   {call: varying(Idle, 1000), place: InProgram},
		"queries between other calls":   {call: always(Idle), place: InProgram, acted: true},
		"tests between other calls":     {call: always(Miss), place: InProgram, acted: true, polling: true},
		"puts":                          {call: always(Progress), place: InProgram},
		"work between tests":            {call: always(Miss), place: InProgram, gap: 5 * us},
		"slow reads":                    {call: always(Read), place: loop, gap: 5 * us, length: 2000 * us, polling: true},
		"work between slow tests":       {call: always(Miss), place: loop, gap: 40 * us, length: 2000 * us},
		"work before a poll":            {call: always(Miss), place: InProgram, work: 100 * us},
		"a sleep before a poll":         {call: always(Miss), place: InProgram, sleep: 5000 * us},
		"another routine before a poll": {call: always(Miss), place: other},
		"a hot word among others": {place: InProgram, call: func(i uint64) Trace {
			return Trace{Detail: Detail{Effect: Read}, Word: i % 2 * i}
		}},
	} {
		var verdicts []bool
		f := pollFinder{settle: func(_ moment, poll *Trace) { verdicts = append(verdicts, poll != nil) }}
		f.sample(moment{place: c.place, cpu: us, weight: samplePeriod, mayWatchMemory: !c.acted})
		for i := range uint64(2 * pollWindow) {
			trace := c.call(i)
			trace.Place, trace.Number = loop, i+1
			trace.Start = c.work + c.sleep + time.Duration(i)*(c.gap+c.length)
			trace.End = trace.Start + c.length
			if i == 0 {
				trace.CPU = us + c.work
			}
			f.trace(&trace)
		}
		require.Equal(t, []bool{c.polling}, verdicts, name)
	}
}

func TestASlowReturnFromTheSamplerIsNoWork(t *testing.T) {
	const us, loop = time.Microsecond, Place(5)
	var (
		polled bool
		calls  uint64
	)
	f := pollFinder{settle: func(_ moment, poll *Trace) { polled = poll != nil }}
	isPoll := func(place Place, lead time.Duration) bool {
		f.sample(moment{place: place, cpu: us, weight: samplePeriod})
		for range pollRepeats {
			calls++
			f.trace(&Trace{Detail: Detail{Effect: Miss}, Place: loop, Number: calls, CPU: us + lead})
		}
		require.Empty(t, f.pending)
		return polled
	}
	require.False(t, isPoll(InProgram, 25*us))
	for range 3 {
		require.True(t, isPoll(loop, 25*us))
	}
	require.True(t, isPoll(InProgram, 25*us))
	require.False(t, isPoll(InProgram, 80*us))
}

func TestCountingIsACostOnlyOutsidePolls(t *testing.T) {
	site := &siteTimes{}
	s, watched := sampler{recorder: &Recorder{}}, &thread{sites: map[Place]*siteTimes{5: site}}
	s.settle(watched, moment{place: InProfile, weight: 3}, nil)
	s.settle(watched, moment{place: InProfile, weight: 4}, &Trace{Place: 5})
	require.EqualValues(t, 3, s.recorder.overhead)
	require.Equal(t, siteTimes{polling: 4}, *site)
}
