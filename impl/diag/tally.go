package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// PEs names some PEs, as in "PE 1" or "PEs 0,2-3".
func PEs(pes []int) string {
	pes = slices.Sorted(slices.Values(pes))
	var runs []string
	for first := 0; first < len(pes); {
		last := first
		for last+1 < len(pes) && pes[last+1] == pes[last]+1 {
			last++
		}
		run := strconv.Itoa(pes[first])
		if last > first {
			run += "-" + strconv.Itoa(pes[last])
		}
		runs, first = append(runs, run), last+1
	}
	const most = 24
	if len(runs) > most {
		runs = append(runs[:most], fmt.Sprintf("... (%d in all)", len(pes)))
	}
	return plural(pes, "PE ", "PEs ") + strings.Join(runs, ",")
}

func plural(pes []int, one, several string) string {
	if len(pes) == 1 {
		return one
	}
	return several
}

// Tally groups PEs by something said of each. The zero value is empty.
type Tally struct {
	texts []string
	pes   map[string][]int
}

// Add notes what is said of a PE.
func (t *Tally) Add(pe int, text string) {
	if t.pes == nil {
		t.pes = map[string][]int{}
	}
	if t.pes[text] == nil {
		t.texts = append(t.texts, text)
	}
	t.pes[text] = append(t.pes[text], pe)
}

// Differs reports whether more than one thing was said.
func (t *Tally) Differs() bool { return len(t.texts) > 1 }

func (t *Tally) sort() {
	slices.SortStableFunc(t.texts, func(a, b string) int { return cmp.Compare(len(t.pes[a]), len(t.pes[b])) })
}

func (t *Tally) smallest() []int {
	t.sort()
	return t.pes[t.texts[0]]
}

// Join lists each group of PEs, then the verb, then its text. Small groups come first, as the likely culprits.
func (t *Tally) Join(verb, separator string) string {
	t.sort()
	parts := make([]string, len(t.texts))
	for i, text := range t.texts {
		parts[i] = PEs(t.pes[text]) + verb + text
	}
	return strings.Join(parts, separator)
}
