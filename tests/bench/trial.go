package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// trial is some rows of one part in one mode.
type trial struct {
	part    part
	mode    mode
	rows    []row
	results []result // ours, then the peers'
}

// result holds a library's best figure for each row.
type result struct {
	library string
	best    map[row]float64
}

func (r result) record(measured row, figure float64) {
	if best, ok := r.best[measured]; !ok || figure < best {
		r.best[measured] = figure
	}
}

// measure lets the libraries take turns, so that a slow spell of the machine falls on all of them.
func (t *trial) measure(ctx context.Context, o options, libraries []library, progress io.Writer) error {
	if t.part.oursAlone {
		libraries = libraries[:1]
	}
	if t.part.oneRound {
		o.rounds = 1
	}
	if t.part.brief {
		o.batch /= 4
	}
	for _, l := range libraries {
		if err := l.build(ctx, t.part, t.mode); err != nil {
			return err
		}
		t.results = append(t.results, result{l.name, map[row]float64{}})
	}
	for round := range o.rounds {
		for i, l := range libraries {
			fmt.Fprintf(progress, "%s, %s, round %d of %d: %s\n", t.part, t.mode, round+1, o.rounds, l.name)
			if err := t.runOnce(ctx, l, o.batch, t.results[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *trial) runOnce(ctx context.Context, l library, batch time.Duration, into result) error {
	arguments := []string{fmt.Sprint(batch.Seconds() * 1000)}
	missing := map[row]bool{}
	for _, r := range t.rows {
		if r != startup {
			arguments, missing[r] = append(arguments, r.operation, strconv.Itoa(r.size)), true
			continue
		}
		start := time.Now()
		if _, err := l.launch(ctx, t.part, t.mode); err != nil {
			return err
		}
		into.record(r, float64(time.Since(start)))
	}
	if len(missing) == 0 {
		return nil
	}
	output, err := l.launch(ctx, t.part, t.mode, arguments...)
	if err != nil {
		return err
	}
	for line := range strings.Lines(output) { // UCX prints its warnings here too
		var (
			r      row
			pes    int
			figure float64
		)
		if _, err := fmt.Sscan(line, &r.operation, &r.size, &pes, &figure); err == nil && pes == t.mode.pes {
			into.record(r, figure)
			delete(missing, r)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s left %d rows without a figure for %d PEs. It printed:\n%s", l.name, len(missing), t.mode.pes, output)
	}
	return nil
}
