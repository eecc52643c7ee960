package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// followInShell knows the programs whose names begin with "./", and none of them has a file.
func followInShell(code string, parameters ...string) []string {
	s := &wrapperSearch{env: map[string]string{"HERE": "."}, find: func(name string) string {
		if name, found := strings.CutPrefix(name, "./"); found && !strings.Contains(name, "/") {
			return "absent/" + name
		}
		return ""
	}}
	s.follow(append([]string{"sh", "-c", code}, parameters...))
	return s.programs
}

func TestProgramsBehindWrappers(t *testing.T) {
	for _, code := range []string{
		"./p ./input", `cd x && exec "./p" >log 2>&1`, "A=1 env -u B C=2 numactl -N 0 ./p ./input", `"$@"`, `exec "$1"`,
		"P=${HERE}/p\r\n$P\r\nexit 0", "# ./other; ./other\n./p | cat", "ls ./other; bash -ec ./p",
		"env A=1 \\\n  ./p # isn't ./other", "./p && ./other",
	} {
		assert.Equal(t, []string{"absent/p"}, followInShell(code, "sh", "./p", "./input"), code)
	}
	for _, code := range []string{
		`cp ./p "$1"`, "if false; then\n./p\nfi", "true || ./p", "exit\n./p", "f() {\n\"$@\"\n}", "cat <<END\n./p\nEND",
		`test -n "$A" && ./p`, "[ -f x ] && exec true\n./p", "cp \\\n./p x", "echo ready # now; ./p", `echo "now; ./p"`, "echo '\n./p\n'",
	} {
		assert.Empty(t, followInShell(code, "sh", "./q"), code)
	}
}

func FuzzWrappers(f *testing.F) {
	f.Add(`A=$1$1; A=$A$A; exec env "$A" | "$@"`, "./p")
	f.Add(`sh -c $1 $0 $1`, "$@")
	f.Fuzz(func(t *testing.T, code, parameter string) {
		if strings.Contains(strings.ReplaceAll(code+parameter, "./", ""), "/") || strings.Contains(code+parameter, "..") {
			return // which could name any file as a script
		}
		require.LessOrEqual(t, len(followInShell(code, parameter, parameter)), maxCommands)
	})
}

func FuzzLinkage(f *testing.F) {
	program, err := os.ReadFile("/bin/true")
	require.NoError(f, err)
	f.Add(program)
	f.Fuzz(func(t *testing.T, content []byte) {
		if l := parseLinkage(bytes.NewReader(content), true); l.defines || l.stripped {
			require.Contains(t, string(content), "shmem_")
		}
	})
}
