package profile

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

const (
	slicesPerJob, fewestSlices, mostSlices = 1 << 18, 256, 1 << 14
	mostTracks                             = 64
	severalRoutines                        = -1
)

// slice is a call or several short ones. One that comes from a sample has the routine that the sample found.
type slice struct {
	Start   time.Duration `json:"s"`
	End     time.Duration `json:"e"`
	Routine int           `json:"r"` // an index into the record's, or severalRoutines
	Calls   uint64        `json:"c"`
	Bytes   uint64        `json:"b,omitempty"`
}

// timeline covers a run of any length in bounded room, by getting coarser. Calls that overlap go to separate tracks.
type timeline struct {
	tracks     [][]slice
	used, room int
	grain      time.Duration // neighbours that together last no longer become one slice
}

func (t *timeline) add(next slice, routines []Routine) {
	track := 0
	for track < len(t.tracks) && last(t.tracks[track]).End > next.Start {
		track++
	}
	switch {
	case track == mostTracks:
		return
	case track == len(t.tracks):
		t.tracks = append(t.tracks, nil)
	case next.Calls == 0 && last(t.tracks[track]).Routine == next.Routine: // another sample of the same call
		last(t.tracks[track]).End = next.End
		return
	case isPrelude(last(t.tracks[track]), next, routines):
		prelude := last(t.tracks[track])
		next.Start = prelude.Start
		*prelude = next
		return
	}
	for t.place(&t.tracks[track], next); t.used >= t.room; {
		t.coarsen()
	}
}

func last(track []slice) *slice { return &track[len(track)-1] }

// isPrelude recognises the quiet with which a put of some front ends begins.
func isPrelude(before *slice, next slice, routines []Routine) bool {
	if before.Routine == severalRoutines || before.Calls > 1 {
		return false
	}
	a, b := &routines[before.Routine], &routines[next.Routine]
	return a.Kind == Completion && b.Kind != Completion && a.Name == b.Name
}

func (t *timeline) place(track *[]slice, next slice) {
	if len(*track) == 0 || next.End-last(*track).Start >= t.grain {
		*track = append(*track, next)
		t.used++
		return
	}
	merged := last(*track)
	merged.End = next.End
	merged.Calls += next.Calls
	merged.Bytes += next.Bytes
	if merged.Routine != next.Routine {
		merged.Routine = severalRoutines
	}
}

func (t *timeline) coarsen() {
	for t.used > t.room*3/4 {
		t.grain, t.used = max(2*t.grain, time.Microsecond), 0
		for i, track := range t.tracks {
			t.tracks[i] = track[:0]
			for _, s := range track {
				t.place(&t.tracks[i], s)
			}
		}
	}
}

// event is one of the Trace Event Format's, which Perfetto reads. Its times are in microseconds.
type event struct {
	Name      string         `json:"name"`
	Category  string         `json:"cat,omitempty"`
	Phase     string         `json:"ph"`
	Start     float64        `json:"ts"`
	Duration  float64        `json:"dur"`
	Process   int            `json:"pid"`
	Thread    int            `json:"tid"`
	Arguments map[string]any `json:"args"`
}

// writeTimeline trusts a host's clock only among its own PEs. It takes the hosts to have started together.
func (j *Job) writeTimeline(w io.Writer) error {
	origins := map[string]time.Time{}
	for _, record := range j.PEs {
		if origin, known := origins[record.Host]; !known || record.Start.Before(origin) {
			origins[record.Host] = record.Start
		}
	}
	microseconds := func(d time.Duration) float64 { return float64(d) / 1000 }
	separator, encoder := fmt.Sprintf(`{"displayTimeUnit":"ns","metadata":{"version":%d},"traceEvents":[`, j.Version), json.NewEncoder(w)
	emit := func(e event) { // the writer keeps its first error
		_, _ = io.WriteString(w, separator)
		separator, _ = ",", encoder.Encode(e)
	}
	for pe, record := range j.PEs {
		process := pe + 1 // to Perfetto, 0 is the idle task
		emit(event{Name: "process_name", Phase: "M", Process: process, Arguments: map[string]any{"name": fmt.Sprintf("PE %d on %s", pe, record.Host)}})
		shift := record.Start.Sub(origins[record.Host])
		for track, slices := range record.Tracks {
			thread := process + track*len(j.PEs)
			emit(event{Name: "thread_name", Phase: "M", Process: process, Thread: thread, Arguments: map[string]any{"name": "calls"}})
			for _, s := range slices {
				e := event{
					Name: "several routines", Phase: "X", Start: microseconds(s.Start + shift), Duration: microseconds(s.End - s.Start),
					Process: process, Thread: thread, Arguments: map[string]any{"calls": s.Calls, "bytes": s.Bytes},
				}
				if s.Routine != severalRoutines {
					e.Name, e.Category = record.Routines[s.Routine].Name, record.Routines[s.Routine].Kind.String()
				}
				emit(e)
			}
		}
	}
	_, err := io.WriteString(w, "]}\n")
	return err
}
