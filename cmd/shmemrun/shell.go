package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kballard/go-shellquote"
)

// logins is what the logins from one process to all its children share.
type logins struct {
	shell    []string
	self     string // this command's path, which is the same on all hosts
	children *children
	reaper   *reaper
	patience time.Duration // of an agent, for a first login; 0 in shmemrun itself

	mu    sync.Mutex
	hosts []*remoteHost
}

func newLogins(c *children, shell []string) (*logins, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c.mu.Lock() // or the reaper could inherit a newcomer's socket
	defer c.mu.Unlock()
	r, err := startReaper(self)
	if err != nil {
		return nil, err
	}
	return &logins{shell: shell, self: self, children: c, reaper: r}, nil
}

func (l *logins) ofAgent() bool { return l.patience > 0 }

// add makes a host a way to the others, until it is lost.
func (l *logins) add(h *remoteHost) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts = append(l.hosts, h)
	context.AfterFunc(h.ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hosts = slices.DeleteFunc(l.hosts, func(other *remoteHost) bool { return other == h })
	})
}

func (l *logins) liveHosts() []*remoteHost {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.hosts)
}

// shell is a running remote shell. Reading and writing talk to the command at its far end.
type shell struct {
	*bufio.Reader
	io.Writer
	close    func() // ends its input, which dismisses an agent
	kill     func()
	ended    chan struct{}
	status   syscall.WaitStatus
	lastWord string // on its standard error
}

func (h *remoteHost) login(w way, arguments ...string) (*shell, error) {
	if w.borrowed {
		return h.borrowLogin(), nil
	}
	return h.logins.open(h.ctx, h.name, w.options, arguments...)
}

// open runs this very command on a host, until the context ends. Nothing of the job is on that command line.
func (l *logins) open(ctx context.Context, host string, options []string, arguments ...string) (*shell, error) {
	var (
		ours   []*source
		theirs []uintptr
	)
	for descriptor := range 3 {
		ends, err := openPipe()
		if err != nil {
			closeSources(ours)
			return nil, err
		}
		if descriptor == 0 {
			slices.Reverse(ends[:])
		}
		defer closeAll(ends[1])
		ours, theirs = append(ours, newSource(ends[0])), append(theirs, uintptr(ends[1]))
	}
	s := &shell{Writer: ours[0].file, Reader: bufio.NewReader(ours[1].file), ended: make(chan struct{})}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(ours[2]); lines.Scan(); {
			s.lastWord = cmp.Or(strings.TrimSpace(lines.Text()), s.lastWord)
		}
	})
	command := shellquote.Join(append([]string{"exec", l.self}, arguments...)...)
	words := slices.Concat(l.shell, options, []string{host, command})
	// With no terminal, a prompt for a password fails where it would hang.
	program := child{path: words[0], arguments: words, env: os.Environ(), files: theirs, reaper: l.reaper}
	_, kill, err := l.children.start(program, func(status syscall.WaitStatus) {
		ours[2].finish()
		reading.Wait()
		ours[2].file.Close()
		s.status = status
		close(s.ended)
	})
	if err != nil {
		closeSources(ours)
		return nil, fmt.Errorf("cannot run %s: %w", words[0], err)
	}
	s.kill = kill
	closed, closeNow := context.WithCancel(ctx)
	s.close = closeNow
	context.AfterFunc(closed, func() {
		closeSources(ours[:2])
		select {
		case <-s.ended:
		case <-time.After(dismissalGrace):
		}
		kill()
	})
	return s, nil
}

func closeSources(sources []*source) {
	for _, s := range sources {
		s.file.Close()
	}
}

// abort ends the shell as a broken connection would, so that no agent takes it for a dismissal.
func (s *shell) abort() {
	s.kill()
	s.close()
}

// keyName returns the name under which ssh checks the host's key, so that a login by another address can use it too.
func (h *remoteHost) keyName() string {
	var settings []byte
	if s, err := h.login(way{options: []string{"-G"}}, "--version"); err == nil { // which prints the settings and runs nothing
		settings, _ = io.ReadAll(s)
		s.close()
	}
	return cmp.Or(keyNameIn(string(settings)), h.name[strings.IndexByte(h.name, '@')+1:])
}

func keyNameIn(settings string) string {
	values := map[string]string{}
	for line := range strings.Lines(settings) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[key] = value
	}
	name := values["hostname"]
	if port := values["port"]; port != "" && port != "22" {
		name = "[" + name + "]:" + port
	}
	return cmp.Or(values["hostkeyalias"], name)
}

// shellGrace is how long a shell gets to end by itself and say why.
const shellGrace = 300 * time.Millisecond

// awaitAgent skips what the login's start-up files print.
func (s *shell) awaitAgent() error {
	for {
		line, err := s.ReadSlice('\n')
		switch {
		case bytes.HasSuffix(line, []byte(greeting)):
			return nil
		case bytes.Contains(line, []byte(greetingStart)):
			return errors.New("its shmemrun is from another release. Install the same one on all hosts")
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			err := s.failure()
			if strings.HasPrefix(s.lastWord, "shmemrun: ") { // the login worked, and the agent has given the remedy
				return err
			}
			if s.status.ExitStatus() == statusNotFound {
				return fmt.Errorf("%w. Install the library at the same path on all hosts", err)
			}
			return fmt.Errorf("%w. Every host must accept a login without a prompt", err)
		}
	}
}

// failure ends the shell and returns what it had to say.
func (s *shell) failure() error {
	select {
	case <-s.ended:
	case <-time.After(shellGrace):
	}
	s.abort()
	<-s.ended
	return errors.New(strings.TrimSuffix(cmp.Or(s.lastWord, "the connection has closed"), "."))
}
