package pmi

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// loop is a connection to a server of one process.
type loop struct {
	*Server
	bytes.Buffer
}

func (l *loop) Write(line []byte) (int, error) { return len(line), l.Handle(0, string(line)) }

func newLoop(size int) *loop {
	l := &loop{Server: NewServer("job", make([]int, size), make([]int, size))}
	l.Reply = func(_ int, line string) { l.WriteString(line) }
	l.Abort = func(int, int) {}
	return l
}

func TestProcessMapping(t *testing.T) {
	assert.Equal(t, "(vector,(0,2,4),(2,1,1))", processMapping([]int{0, 0, 0, 0, 1, 1, 1, 1, 2}))
	assert.Equal(t, "(vector,(0,3,1),(0,2,1))", processMapping([]int{0, 1, 2, 0, 1}))
}

func TestBarrierNamesAProcessThatLeft(t *testing.T) {
	server := newLoop(3)
	require.NoError(t, server.Leave(2))
	assert.ErrorContains(t, server.Handle(0, "cmd=barrier_in"), "PE 2 exited")
}

func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=a value=b\ncmd=barrier_in\ncmd=get key=a\ncmd=abort exitcode=x")
	f.Fuzz(func(t *testing.T, requests string) {
		server := newLoop(1)
		for request := range strings.Lines(requests) {
			_ = server.Handle(0, request)
			if reply := server.String(); reply != "" {
				_, err := Parse(reply)
				assert.NoError(t, err)
				assert.Equal(t, len(reply)-1, strings.IndexByte(reply, '\n'), "a reply is one line")
			}
			server.Reset()
		}
	})
}

func FuzzClient(f *testing.F) {
	f.Add([]byte{}, "")
	f.Add([]byte("a =\n"), "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=k\ncmd=put_result rc=-1 msg=no room\n")
	f.Fuzz(func(t *testing.T, value []byte, replies string) {
		value = value[:min(len(value), 255)]
		share := func(conn duplex) ([]byte, error) {
			client, err := Connect(conn, 0, 1)
			if err != nil {
				return nil, err
			}
			of, err := client.Share(value)
			if err != nil {
				return nil, err
			}
			return of(0)
		}
		server := newLoop(1)
		got, err := share(duplex{&server.Buffer, server})
		require.NoError(t, err)
		assert.Equal(t, string(value), string(got))
		if _, err := share(duplex{strings.NewReader(replies), io.Discard}); err == nil {
			assert.Contains(t, replies, "cmd=get_result")
		}
	})
}

type duplex struct {
	io.Reader
	io.Writer
}
