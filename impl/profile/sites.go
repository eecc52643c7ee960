package profile

import (
	"slices"
	"time"

	"goshmem/impl/diag"
)

type siteKey struct {
	call diag.Call
	kind Kind // as the watcher gives it
}

// siteTimes is what samples and traces say about a site, on all threads.
type siteTimes struct {
	Site
	routine int // its index among the recorder's

	traced  uint64
	timed   time.Duration // in the traced calls
	seen    time.Duration // by samples, summed over threads
	sampled time.Duration // the same, shared with the other active threads
	polled  time.Duration // the part of that which belongs to a poll
	polling time.Duration // all of the polls that make this call, with the program's code between the calls
}

// time is that in the site's calls, but for polls. It is measured if all were traced, and otherwise estimated.
func (s *siteTimes) time() time.Duration {
	took := s.timed
	if s.seen > 0 {
		took = scale(took, s.sampled, s.seen)
	}
	if s.traced < s.Calls {
		took = max(took, s.sampled)
	}
	return max(took-s.polled, 0)
}

func scale[T, F uint64 | time.Duration](value T, times, per F) T {
	return T(float64(value) * float64(times) / float64(max(per, 1)))
}

func (r *Recorder) siteOf(counted Site) *siteTimes {
	key := siteKey{counted.Call, counted.Kind}
	if r.sites[key] == nil {
		r.sites[key] = &siteTimes{Site: Site{Call: counted.Call, Kind: counted.Kind}, routine: indexOf(&r.routines, counted.Call, counted.Kind)}
	}
	return r.sites[key]
}

// indexOf adds a routine that is not in the list.
func indexOf(routines *[]Routine, call diag.Call, kind Kind) int {
	name := call.Routine()
	index := slices.IndexFunc(*routines, func(r Routine) bool { return r.Name == name && (r.Kind == kind || kind == Query) })
	if index < 0 {
		index = len(*routines)
		*routines = append(*routines, Routine{Name: name, Kind: kind})
	}
	return index
}

// learnKind corrects a site that the watcher took for a query, once one of its calls has done more.
func (r *Recorder) learnKind(site *siteTimes) Kind {
	if site.Kind != Query {
		return site.Kind
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.served[site.Call.Name]; s != nil {
		site.Kind, r.routines[site.routine].Kind = s.kind, s.kind
	}
	return site.Kind
}

// sumRoutines adds the calls that no watcher saw, such as a kernel's, without time.
func (r *Recorder) sumRoutines() []Routine {
	routines := slices.Clone(r.routines)
	watched := map[*byte]*siteTimes{}
	for _, site := range r.sites {
		routine := &routines[site.routine]
		routine.Calls += site.Calls
		routine.Bytes += site.Bytes
		routine.Time += site.time()
		if watched[site.Call.Name] == nil || site.Kind != Completion {
			watched[site.Call.Name] = site
		}
	}
	for name, s := range r.served {
		if site := watched[name]; site != nil {
			routines[site.routine].Bytes += s.bytes
			continue
		}
		index := indexOf(&routines, s.call, s.kind)
		routines[index].Calls += s.calls
		routines[index].Bytes += s.bytes
	}
	return routines
}

// sumSites adds up some time of each site of a kind, or of all, and names the site that has the most.
func (r *Recorder) sumSites(where func(diag.Call) string, took func(*siteTimes) time.Duration, wanted ...Kind) (sum Habit) {
	var chief *siteTimes
	for _, site := range r.sites {
		if len(wanted) > 0 && !slices.Contains(wanted, site.Kind) {
			continue
		}
		sum.Count += site.Calls
		sum.Time += took(site)
		if chief == nil || took(site) > took(chief) {
			chief = site
		}
	}
	if sum.Time == 0 {
		return Habit{}
	}
	sum.Where = where(chief.Call)
	return sum
}
