package main

import (
	"fmt"
	"strconv"
	"strings"

	"goshmem/impl/bootstrap/control"
)

// Limits on what a list of hosts expands to.
const (
	maxHosts    = control.MaxPEs
	maxHostName = 512 // with its user
)

// splitOutsideBrackets splits "a,b[1,3]" into its two names.
func splitOutsideBrackets(list string) (entries []string) {
	start, inside := 0, false
	for i, letter := range list {
		switch {
		case letter == '[' || letter == ']':
			inside = letter == '['
		case letter == ',' && !inside:
			entries = append(entries, list[start:i])
			start = i + 1
		}
	}
	return append(entries, list[start:])
}

// isRange tells the inside of [01-04,7] from that of an address in brackets.
func isRange(text string) bool { return strings.Trim(text, "0123456789,-") == "" }

// expandRanges lists the names that rack[1-2]node[01-04,07] stands for, if they are no more than limit.
func expandRanges(pattern string, limit int) ([]string, error) {
	tooMany := fmt.Errorf("a job has at most %d hosts", maxHosts)
	if limit < 1 {
		return nil, tooMany
	}
	names := []string{""}
	for rest := pattern; rest != ""; {
		text, inner, opened := strings.Cut(rest, "[")
		numbers := []string{""}
		rest = ""
		if opened {
			var closed bool
			if inner, rest, closed = strings.Cut(inner, "]"); !closed {
				return nil, fmt.Errorf("%.60q lacks a ]. Write a range with no spaces, as in node[01-04,07]", pattern)
			}
			var err error
			if numbers, err = expandNumbers(inner); err != nil {
				return nil, fmt.Errorf("%.60q: %w", pattern, err)
			}
		}
		if len(names)*len(numbers) > limit {
			return nil, tooMany
		}
		if len(names[0])+len(text) > maxHostName {
			return nil, fmt.Errorf("%.60q is too long for a host name", pattern)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+text+number)
			}
		}
		names = longer
	}
	return names, nil
}

// expandNumbers reads "08-11,3". The first number of a range gives its width.
func expandNumbers(list string) (numbers []string, err error) {
	for run := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		first, badFirst := strconv.ParseUint(from, 10, 62)
		last, badLast := strconv.ParseUint(to, 10, 62)
		if badFirst != nil || badLast != nil || last < first || len(from) > 20 {
			return nil, fmt.Errorf("%.40q is not a range. Write rising numbers, as in node[01-04,07]", run)
		}
		if uint64(len(numbers))+last-first >= maxHosts {
			return nil, fmt.Errorf("a job has at most %d hosts", maxHosts)
		}
		for number := first; number <= last; number++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), number))
		}
	}
	return numbers, nil
}
