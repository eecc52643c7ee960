package main

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// passThrough lists commands that run the first program among their arguments.
var passThrough = strings.Fields("env numactl taskset hwloc-bind nice ionice chrt nohup setsid stdbuf time timeout prlimit " +
	"setarch valgrind strace ltrace")

var shells = strings.Fields("sh bash dash ksh zsh")

// branching matches a line of shell from which on it is not certain what runs.
var branching = regexp.MustCompile(`(^|[\s;&|])(if|case|for|while|until|select|function|exit|return)(\s|;|$)|\(\s*\)|\|\||<<`)

var (
	shellComment = regexp.MustCompile(`(^|\s)#.*`)
	// plainQuotes matches a line whose quotes all end in it, and hold nothing that would end a command.
	plainQuotes = regexp.MustCompile(`^([^"']|"[^";&|]*"|'[^';&|]*')*$`)
	// changesFolder matches the one condition that is taken to hold.
	changesFolder = regexp.MustCompile(`(^|;)\s*cd\s[^;&|]*$`)
)

// Bounds on a search, since scripts may run each other.
const (
	maxScript   = 64 << 10
	maxCommands = 1000
	maxWords    = 1000 // of a command
)

// wrapperSearch finds the programs that a command line runs, through wrappers and plain lines of shell.
type wrapperSearch struct {
	find     func(name string) (path string) // empty if there is no such program
	env      map[string]string
	commands int
	programs []string
}

func programsBehind(e *executable) []string {
	s := &wrapperSearch{env: maps.Clone(e.env), find: func(name string) string {
		path, _, _ := findProgram(name, e.searchPath, e.Folder)
		return path
	}}
	s.follow(e.Command)
	return s.programs
}

func (s *wrapperSearch) follow(words []string) {
	s.commands++
	if s.commands > maxCommands || len(words) == 0 {
		return
	}
	path, arguments := s.find(words[0]), words[1:]
	switch name := filepath.Base(words[0]); {
	case slices.Contains(passThrough, name):
		if i := slices.IndexFunc(arguments, func(word string) bool { return s.find(word) != "" }); i >= 0 {
			s.follow(arguments[i:])
		}
	case slices.Contains(shells, name):
		s.followShell(arguments)
	case path == "":
	default:
		if text := readScript(path); isShellScript(text) {
			s.followText(text, words)
		} else if !slices.Contains(s.programs, path) {
			s.programs = append(s.programs, path)
		}
	}
}

func (s *wrapperSearch) followShell(arguments []string) {
	i := slices.IndexFunc(arguments, func(word string) bool { return !strings.HasPrefix(word, "-") })
	switch {
	case i < 0:
	case i > 0 && strings.HasSuffix(arguments[i-1], "c"):
		s.followText(arguments[i], arguments[i+1:])
	default:
		s.followText(readScript(arguments[i]), arguments[i:])
	}
}

// followText follows the commands before the first branch. The parameters begin with $0.
func (s *wrapperSearch) followText(text string, parameters []string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		line = shellComment.ReplaceAllString(line, "")
		if s.commands > maxCommands || branching.MatchString(line) || !plainQuotes.MatchString(line) {
			return
		}
		conditions := strings.Split(line, "&&")
		for i, commands := range conditions {
			if i > 0 && !changesFolder.MatchString(conditions[i-1]) {
				return
			}
			s.followList(commands, parameters)
		}
	}
}

// followList follows commands that all run.
func (s *wrapperSearch) followList(commands string, parameters []string) {
	for command := range strings.FieldsFuncSeq(commands, func(letter rune) bool { return strings.ContainsRune(";&|", letter) }) {
		if s.commands > maxCommands {
			return
		}
		s.follow(s.skipPrefixes(s.expand(command, parameters)))
	}
}

func (s *wrapperSearch) expand(command string, parameters []string) (words []string) {
	room := maxScript
	expanded := os.Expand(command, func(name string) string {
		value := s.env[name]
		if name == "@" || name == "*" {
			value = strings.Join(parameters[min(1, len(parameters)):], " ")
		} else if len(name) == 1 && name[0] >= '0' && int(name[0]-'0') < min(len(parameters), 10) {
			value = parameters[name[0]-'0']
		}
		value = value[:min(len(value), room)]
		room -= len(value)
		return value
	})
	words = strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(expanded))
	return words[:min(len(words), maxWords)]
}

// skipPrefixes drops exec, export and assignments, and remembers the latter.
func (s *wrapperSearch) skipPrefixes(words []string) []string {
	for ; len(words) > 0; words = words[1:] {
		name, value, assigns := strings.Cut(words[0], "=")
		if assigns {
			s.env[name] = value
		} else if name != "exec" && name != "export" {
			break
		}
	}
	return words
}

// readScript returns the start of a text file, or nothing.
func readScript(path string) string {
	file := openRegular(path)
	if file == nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxScript))
	if bytes.IndexByte(text, 0) >= 0 {
		return ""
	}
	return string(text)
}

func isShellScript(text string) bool {
	first, _, _ := strings.Cut(text, "\n")
	return strings.HasPrefix(first, "#!") &&
		slices.ContainsFunc(strings.Fields(first[2:]), func(word string) bool { return slices.Contains(shells, filepath.Base(word)) })
}
