package control

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/impl/diag"
)

// step is an input to a coordinator of three PEs, and what it must decide.
type step struct {
	input func(*testing.T, *Coordinator) Decision
	want  Decision
}

func from(rank int, m Message) step {
	return step{input: func(t *testing.T, c *Coordinator) Decision {
		decision, err := c.Handle(rank, m)
		require.NoError(t, err)
		return decision
	}}
}

func offers(rank int, value string) step {
	return from(rank, Message{Kind: Offer, Data: Contribution{Value: []byte(value)}.Encode(rank)})
}
func initializes(rank int) step { return from(rank, Message{Kind: InitState, Number: 1}) }
func finalizes(rank int) step   { return from(rank, Message{Kind: InitState}) }
func flushes(rank int) step     { return from(rank, Message{Kind: Flushed}) }
func leaves(rank int) step      { return from(rank, Message{Kind: Leave}) }

func removed(rank int, reason string) step {
	return step{input: func(_ *testing.T, c *Coordinator) Decision { return c.Remove(rank, reason) }}
}

func ended(status int, message string) step {
	return step{input: func(_ *testing.T, c *Coordinator) Decision { return c.End(status, message) }}
}

func refused(cause error) step {
	return step{input: func(_ *testing.T, c *Coordinator) Decision { return c.Refuse(cause) }}
}

func (s step) sends(messages ...Message) step {
	s.want.Send = messages
	return s
}

func (s step) ends(status int, message string) step {
	s.want.Ending = &Ending{status, message}
	return s
}

func gathered(a, b, c string) Message {
	return Message{Kind: Gathered, Rank: Everyone, Data: sheet{values: Table{{[]byte(a), []int{0}}, {[]byte(b), []int{1}}, {[]byte(c), []int{2}}}}.encode()}
}

func failed(rank int, reason string) Message {
	return Message{Kind: Failed, Rank: rank, Data: []byte(reason)}
}

func TestCoordinator(t *testing.T) {
	allFlushed := Message{Kind: Flushed, Rank: Everyone}
	for name, steps := range map[string][]step{
		"rounds follow each other": {
			offers(2, "c"), offers(0, "a"), offers(1, "").sends(gathered("a", "", "c")),
			offers(0, "x"), offers(1, "y"), offers(2, "z").sends(gathered("x", "y", "z")),
		},
		"a removed PE fails those who wait, and those who come": {
			offers(0, "a"), removed(2, "died").sends(failed(0, "PE 2 died")), offers(1, "b").sends(failed(1, "PE 2 died")),
		},
		"the lowest PE is named, with its first reason": {
			removed(2, "died"), removed(1, "left"), removed(1, "died"), offers(0, "a").sends(failed(0, "PE 1 left")),
		},
		"a value outlives its PE": {
			offers(0, "a"), removed(0, "left"), offers(1, "b"), offers(2, "c").sends(gathered("a", "b", "c")),
		},
		"a late round names the missing": {
			from(1, Message{Kind: Late, Number: 50}), offers(1, "b"),
			from(1, Message{Kind: Late, Number: 50}).sends(Message{Kind: Late, Rank: Everyone, Number: 50, Data: []byte("PEs 0,2")}),
		},
		"the first cause ends the job": {
			from(1, Message{Kind: Abort, Number: 7, Data: []byte("why")}).sends(Message{Kind: Exit, Rank: Everyone, Number: 7}).ends(7, "why"),
			from(2, Message{Kind: Abort, Number: 8}), ended(9, "later"), refused(ErrVersion),
		},
		"a refusal carries its code": {
			refused(diag.Mismatch.Errorf("why")).ends(1, "").
				sends(Message{Kind: Failed, Rank: Everyone, Number: int(diag.Mismatch), Data: []byte("why")}),
			ended(0, ""),
		},
		"all exit once all have flushed": {
			initializes(0), initializes(1), flushes(0), flushes(0), flushes(1).sends(allFlushed), removed(0, "left"),
		},
		"nobody waits for the exit handlers of a PE that is out of the job": {
			initializes(0), initializes(1), initializes(2), flushes(0), finalizes(1), leaves(2).sends(allFlushed),
		},
		"nor for those of a dead one": {
			initializes(0), initializes(1), flushes(0), removed(1, "died").sends(allFlushed),
		},
		"other kinds change nothing": {from(0, Message{Kind: Report}), from(0, Message{Kind: Exit}), from(0, Message{Kind: Private})},
	} {
		t.Run(name, func(t *testing.T) {
			c := NewCoordinator(3)
			for i, s := range steps {
				assert.Equal(t, s.want, s.input(t, c), "step %d", i)
			}
		})
	}
}

func TestAPECountsOnceInARound(t *testing.T) {
	c := NewCoordinator(3)
	offers(0, "a").input(t, c)
	for _, data := range [][]byte{Contribution{}.Encode(0), Contribution{}.Encode(3), sheet{}.encode(), []byte("stray")} {
		_, err := c.Handle(0, Message{Kind: Offer, Data: data})
		require.ErrorIs(t, err, ErrMalformed)
	}
	offers(1, "b").input(t, c)
	assert.Equal(t, []Message{gathered("a", "b", "c")}, offers(2, "c").input(t, c).Send)
}

func TestStateOfAPE(t *testing.T) {
	c := NewCoordinator(3)
	for i, row := range []struct {
		step
		want   PE
		active bool
	}{
		{from(1, Message{Kind: Join, Number: Version}), PE{Stage: InInit}, false},
		{initializes(1), PE{Stage: Initialized}, true},
		{finalizes(1), PE{Stage: AfterFinalize}, false},
		{initializes(1), PE{Stage: Initialized}, true},
		{from(1, Message{Kind: Abort}), PE{Stage: Initialized, Aborted: true}, true},
		{leaves(1), PE{Stage: Initialized, Aborted: true, Left: true}, false},
		{removed(1, "left"), PE{Stage: Initialized, Aborted: true, Left: true, Removed: true}, false},
	} {
		row.input(t, c)
		assert.Equal(t, row.want, c.PE(1), "step %d", i)
		assert.Equal(t, row.active, c.AnyActive(), "step %d", i)
	}
	_, err := c.Handle(0, Message{Kind: Join, Number: Version + 1})
	assert.ErrorIs(t, err, ErrVersion)
}

func TestAFailureWithoutACodeMeansALostPE(t *testing.T) {
	assert.Equal(t, diag.PEFailed, diag.CodeOf(failed(0, "PE 1 died").Err()))
	assert.Equal(t, diag.System, diag.CodeOf(Refusal(ErrMalformed).Err()))
}
