// Package pmi speaks version 1 of the Process Management Interface's wire protocol, as client and as server.
package pmi

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// MaxLine bounds a line of the protocol, with room to spare for the longest key and value.
const MaxLine = 4096

// Command is one line: words of the form key=value, of which cmd names the request or the reply.
type Command map[string]string

// Parse reads a line. Words without = are dropped, since servers put free text after msg=.
func Parse(line string) (Command, error) {
	command := Command{}
	for word := range strings.FieldsSeq(line) {
		if key, value, found := strings.Cut(word, "="); found {
			command[key] = value
		}
	}
	if command["cmd"] == "" {
		return nil, fmt.Errorf("%.60q is not a supported PMI-1 command", line)
	}
	return command, nil
}

// Lines splits a connection into lines of at most MaxLine bytes.
func Lines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 256), MaxLine)
	return lines
}
