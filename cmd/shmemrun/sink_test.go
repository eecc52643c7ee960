package main

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// screen is a sink and what has reached its file. The tests' clock moves only when every goroutine waits.
type screen struct {
	*sink
	text  strings.Builder
	began time.Time
}

func onScreen(t *testing.T, name string, test func(*testing.T, *screen)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &screen{began: time.Now()}
			s.sink = newSink(func(int) io.Writer { return &s.text }, nil)
			test(t, s)
		})
	})
}

func (s *screen) put(rank int, text string) { s.write(outputStream{rank, 1}, "", []byte(text)) }

func (s *screen) shown() string {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestUnfinishedLines(t *testing.T) {
	onScreen(t, "others wait for the end of a line, in order", func(t *testing.T, s *screen) {
		s.put(0, "testing...")
		s.put(1, "one")
		s.put(2, "two\n")
		s.put(1, " more\n")
		assert.Equal(t, "testing...", s.shown())
		s.put(0, "ok\n")
		assert.Equal(t, "testing...ok\none more\ntwo\n", s.shown())
		assert.Zero(t, time.Since(s.began))
	})
	onScreen(t, "a redrawn line delays nothing", func(t *testing.T, s *screen) {
		for _, text := range []string{"\r1%", "2%\r", "-\b", "\x1b[2K\x1b[1G3%", "\x1b[u4%", "\x1b85%"} {
			s.put(0, text)
			s.put(1, "log\n")
			assert.True(t, strings.HasSuffix(s.shown(), text+"\nlog\n"), "%q", s.shown())
			s.put(0, "\n")
		}
	})
	onScreen(t, "a coloured line is not redrawn", func(t *testing.T, s *screen) {
		s.put(0, "\x1b[1;32mtesting...")
		s.put(1, "log\n")
		assert.NotContains(t, s.shown(), "log")
		s.put(0, "\n")
	})
	onScreen(t, "a line that never ends is waited for once", func(t *testing.T, s *screen) {
		flood := strings.Repeat("x", maxChunk-1) + "\n"
		const rounds, floods = 3, 2 * maxBacklog / maxChunk
		for range rounds {
			s.put(0, ".")
			for range floods {
				s.put(1, flood)
			}
		}
		assert.Equal(t, lineWait, time.Since(s.began))
		assert.Equal(t, rounds*floods, strings.Count(s.shown(), flood))
	})
	onScreen(t, "the waits for many lines do not add up", func(t *testing.T, s *screen) {
		for rank := range 3 {
			s.put(rank, fmt.Sprint("prompt ", rank))
		}
		s.put(3, "last\n")
		s.end(outputStream{3, 1})
		assert.Equal(t, "prompt 0\nprompt 1\nprompt 2\nlast\n", s.shown())
		assert.Equal(t, lineWait, time.Since(s.began))
	})
}
