package replay

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "goshmem/tests/harness/seeded"
)

func TestTheUnacknowledgedBytesAreThoseAppended(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b Buffer
		var model []byte
		var owners [][]byte // of zero-copy data
		var furthest uint64
		data := rapid.SliceOfN(rapid.Byte(), 1, 400)
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				added := data.Draw(t, "data")
				copy(b.Append(len(added)), added)
				model = append(model, added...)
			},
			"append without a copy": func(t *rapid.T) {
				added := data.Draw(t, "data")
				b.AppendZeroCopy(added)
				model = append(model, added...)
				owners = append(owners, added)
			},
			"detach": func(*rapid.T) {
				b.Detach(0, b.End())
				for _, owned := range owners {
					clear(owned)
				}
			},
			"send": func(t *rapid.T) {
				b.Advance(rapid.IntRange(0, int(b.End()-b.Sent())).Draw(t, "bytes"))
				furthest = max(furthest, b.Sent())
			},
			"rewind": func(t *rapid.T) {
				require.Error(t, b.Rewind(b.Sent()+1))
				require.Error(t, b.Rewind(b.Acked()-1))
				require.NoError(t, b.Rewind(rapid.Uint64Range(b.Acked(), b.Sent()).Draw(t, "position")))
			},
			"acknowledge": func(t *rapid.T) {
				require.Error(t, b.Acknowledge(furthest+1))
				require.NoError(t, b.Acknowledge(rapid.Uint64Range(0, furthest).Draw(t, "position")))
			},
			"": func(t *rapid.T) {
				require.LessOrEqual(t, b.Acked(), b.Sent())
				var kept []byte
				for at := b.Acked(); at < b.End(); at = b.Acked() + uint64(len(kept)) {
					kept = append(kept, b.Peek(at, b.End())...)
				}
				require.Equal(t, string(model[b.Acked():]), string(kept))
			},
		})
	})
}
