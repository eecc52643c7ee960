package control

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamePEs(t *testing.T) {
	for set, expected := range map[int]string{0: "", 0b100: "PE 2", 0b11: "PEs 0-1", 0b11101: "PEs 0,2-4"} {
		assert.Equal(t, expected, NamePEs(5, func(rank int) bool { return set>>rank&1 == 1 }))
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("\x02\xff\xff\xff\xff\x07\x00\x00\x00\x02\x00\x00\x00hi and more"))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 1 << 16
		reader := bytes.NewReader(input)
		m, err := Read(reader, limit)
		assert.LessOrEqual(t, len(m.Data), limit)
		if err == nil {
			var again bytes.Buffer
			require.NoError(t, Write(&again, m))
			assert.Equal(t, input[:len(input)-reader.Len()], again.Bytes())
		}
	})
}

func FuzzUnpack(f *testing.F) {
	f.Add(Pack([][]byte{{}, []byte("value")}), uint8(2))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), uint8(1))
	f.Fuzz(func(t *testing.T, packed []byte, count uint8) {
		if values, err := Unpack(packed, int(count)); err == nil {
			again, err := Unpack(Pack(values), int(count))
			require.NoError(t, err)
			assert.Equal(t, values, again)
		}
	})
}
