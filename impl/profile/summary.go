package profile

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// Summary is the text that a profiled job prints at its end.
func (j Job) Summary() string {
	records := j.PEs
	j.PEs = nil
	for _, record := range records {
		j.PEs = append(j.PEs, record.fitted())
	}
	var text strings.Builder
	whole := j.duration()
	fmt.Fprintf(&text, "shmem: profile of a job of %d: %s, of which %s in application code and %s waiting for other PEs.\n", len(j.PEs),
		showTime(whole), showShare(j.mean((*Record).application), whole), showShare(j.mean((*Record).waiting), whole))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	if polling := j.polling(); polling >= whole/100 && polling > 0 {
		fmt.Fprintf(table, "  polling loops\t%s\t\n", showShare(polling, whole))
	}
	routines := j.routines()
	for _, r := range routines[:min(len(routines), 5)] {
		fmt.Fprintf(table, "  %s\t%s\t%s calls\n", r.Name, showShare(r.Time/time.Duration(len(j.PEs)), whole), showCount(r.Calls))
	}
	_ = table.Flush()
	for _, b := range j.Bottlenecks {
		fmt.Fprintf(&text, "  Likely bottleneck: %s. %s\n    %s\n", b.Name, b.Evidence, b.Remedy)
	}
	if len(j.Bottlenecks) == 0 {
		text.WriteString("  No bottleneck stands out.\n")
	}
	for _, note := range j.notes() {
		fmt.Fprintf(&text, "  %s\n", note)
	}
	return text.String()
}

// notes says how to read the figures.
func (j *Job) notes() (notes []string) {
	whole := j.duration()
	isUnseen := func(b Bottleneck) bool { return b.ID == unseenPollsID }
	if own := j.mean((*Record).application); own >= whole*4/5 && j.Version > 1 && !slices.ContainsFunc(j.Bottlenecks, isUnseen) {
		note := fmt.Sprintf("Most of the time is the program's own: faster calls would save at most %s.", showShare(whole-own, whole))
		if slices.ContainsFunc(j.routines(), func(r Routine) bool { return strings.HasSuffix(r.Name, "_ptr") }) {
			note += " Its own includes any loads, stores and polls through pointers to other PEs."
		}
		notes = append(notes, note)
	}
	if starved := j.mean(func(r *Record) time.Duration { return r.Starved }); starved >= whole/5 {
		notes = append(notes, fmt.Sprintf("PEs had no core for %s of the run, which lengthens every wait. For true times, give each PE a core.", showShare(min(starved, whole), whole)))
	}
	if j.Version > 1 {
		notes = append(notes, j.cost())
	}
	return notes
}

// missTime is a slow cache miss. Counting costs a call at most that, by keeping its miss from overlapping with others.
const missTime = 300 * time.Nanosecond

// hiddenCost bounds what counting has added to the time of the calls themselves, where no sample can tell it apart.
func (r *Record) hiddenCost() (sum time.Duration) {
	for _, routine := range r.Routines {
		sum += min(routine.Time, time.Duration(routine.Calls)*missTime)
	}
	return sum
}

func (j *Job) cost() string {
	var samples uint64
	for _, record := range j.PEs {
		samples += record.Cost.Samples
	}
	seen := j.mean(func(r *Record) time.Duration { return r.Cost.Calls })
	sampling := j.mean(func(r *Record) time.Duration { return r.Cost.Sampler })
	hidden := j.mean((*Record).hiddenCost)
	counting := "too little for them to find"
	if seen > 0 {
		counting = showTime(seen) + ", which these figures leave out"
	}
	text := fmt.Sprintf("The profile's own cost: on each PE, %s samples took %s of CPU time, and counting calls took %s.",
		showCount(samples/uint64(len(j.PEs))), showTime(sampling), counting)
	if hidden >= j.duration()/100 {
		text += fmt.Sprintf(" Counting also slows quick calls themselves, so up to %s more (%s of the run) may be the profile's. Time the job without it too.",
			showTime(hidden), showShare(hidden, j.duration()))
	}
	return text
}
