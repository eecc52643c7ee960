// These tests compare the interface that make built with the one recorded in testdata, which programs and scripts
// already rely on.
package abi_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "add what is new in the interface to testdata")

// facts maps a part of the interface to what must stay true of it. A file holds one on each line.
type facts map[string]string

const separator = " = "

func recorded(t *testing.T, file string) facts {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	require.NoError(t, err)
	f := facts{}
	for line := range strings.Lines(string(text)) {
		if name, value, found := strings.Cut(line, separator); found {
			f[name] = strings.TrimSpace(value)
		}
	}
	return f
}

func (f facts) write(t *testing.T, file string) {
	t.Helper()
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(f)) {
		text.WriteString(name + separator + f[name] + "\n")
	}
	require.NoError(t, os.WriteFile(filepath.Join("testdata", file), []byte(text.String()), 0o644))
}

func compare(old, present facts) (broken, added []string) {
	for _, name := range slices.Sorted(maps.Keys(old)) {
		if value, found := present[name]; !found {
			broken = append(broken, name+" is gone")
		} else if value != old[name] {
			broken = append(broken, fmt.Sprintf("%s was %s and is now %s", name, old[name], value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if _, found := old[name]; !found {
			added = append(added, name)
		}
	}
	return broken, added
}

// requireRecorded never records a removal or a change, so that one takes a deliberate edit.
func requireRecorded(t *testing.T, file string, present facts) {
	t.Helper()
	switch broken, added := compare(recorded(t, file), present); {
	case len(broken) > 0:
		t.Fatalf("This breaks programs or scripts that exist:\n\t%s\nKeep the old form, and give the new one another name. "+
			"If the break is meant, delete those lines from tests/abi/testdata/%s, raise SONAME in the Makefile if linked "+
			"programs are affected, and run go test ./tests/abi -record", strings.Join(broken, "\n\t"), file)
	case len(added) > 0 && *record:
		present.write(t, file)
	case len(added) > 0:
		t.Fatalf("These are new, and cannot be taken back once released:\n\t%s\nTo keep them, run go test ./tests/abi -record "+
			"and commit tests/abi/testdata/%s", strings.Join(added, "\n\t"), file)
	}
}

func TestCompareTellsBreaksFromAdditions(t *testing.T) {
	broken, added := compare(facts{"kept": "1", "changed": "2", "removed": "3"}, facts{"kept": "1", "changed": "4", "new": "5"})
	assert.Equal(t, []string{"changed was 2 and is now 4", "removed is gone"}, broken)
	assert.Equal(t, []string{"new"}, added)
}
