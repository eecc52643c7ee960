package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// markdown lays out a table whose first column holds names and whose others hold figures.
func markdown(heading []string, lines [][]string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "| %s |\n|---|%s\n", strings.Join(heading, " | "), strings.Repeat("--:|", len(heading)-1))
	for _, cells := range lines {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
	}
	return text.String()
}

// rounded writes a number to three significant digits, without an exponent.
func rounded(number float64) string {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'g', 3, 64), 64)
	return strconv.FormatFloat(short, 'f', -1, 64)
}

func formatTime(ns float64) string {
	unit := 0
	for ; ns >= 999.5 && unit < 3; unit++ {
		ns /= 1000
	}
	return rounded(ns) + " " + []string{"ns", "µs", "ms", "s"}[unit]
}

// ratio is our time over the fastest peer's, if the row compares libraries.
func (t *trial) ratio(r row) (float64, bool) {
	fastest := math.Inf(1)
	for _, peer := range t.results[1:] {
		fastest = min(fastest, peer.best[r])
	}
	return t.results[0].best[r] / fastest, len(t.results) > 1 && r.operation != memcpy
}

// across returns a line of a table, with a cell for each library.
func (t *trial) across(name string, cell func(result) string) []string {
	cells := []string{name}
	for _, res := range t.results {
		cells = append(cells, cell(res))
	}
	return cells
}

func libraryName(res result) string { return res.library }

func timeTable(t *trial) string {
	heading := t.across("Row", libraryName)
	if len(t.results) > 1 {
		heading = append(heading, "Ratio")
	}
	var lines [][]string
	for _, r := range t.rows {
		cells := t.across("`"+r.String()+"`", func(res result) string { return formatTime(res.best[r]) })
		if ratio, ok := t.ratio(r); ok {
			cells = append(cells, rounded(ratio))
		} else if len(t.results) > 1 {
			cells = append(cells, "")
		}
		lines = append(lines, cells)
	}
	return markdown(heading, lines)
}

// meanTable is timeTable with the geometric mean of the ratios.
func meanTable(t *trial) string {
	logs, count := 0.0, 0
	for _, r := range t.rows {
		if ratio, ok := t.ratio(r); ok {
			logs, count = logs+math.Log(ratio), count+1
		}
	}
	if count == 0 {
		return timeTable(t)
	}
	mean := rounded(math.Exp(logs / float64(count)))
	return fmt.Sprintf("%s| Geometric mean |%s **%s** |\n", timeTable(t), strings.Repeat(" |", len(t.results)), mean)
}

func threadTable(t *trial) string {
	var lines [][]string
	ns := t.results[0].best
	for _, r := range t.rows {
		share := ""
		if single, ok := ns[row{r.operation, 1}]; ok {
			share = rounded(single / ns[r])
		}
		lines = append(lines, []string{"`" + r.operation + "`", strconv.Itoa(r.size), rounded(1e3 / ns[r]), share})
	}
	return markdown([]string{"Operation", "Threads", "Million calls per second and core", "Share of one thread's rate"}, lines)
}

func idleTable(t *trial) string {
	r := t.rows[0]
	name := fmt.Sprintf("A PE that waits %v in a barrier", time.Duration(r.size)*time.Millisecond)
	return markdown(t.across("Share of a core", libraryName), [][]string{
		t.across(name, func(res result) string { return rounded(res.best[r]) + "%" }),
	})
}
