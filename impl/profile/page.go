package profile

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed page.html
var pageTemplate string

// mostBands bounds the rows of a chart by PE. In a larger job, a row stands for several neighbours.
const mostBands = 64

type page struct {
	*Job
	Program, CommandLine                    string
	Notes                                   []string
	Duration, Application, Waiting, Polling time.Duration // of the average PE
	Hosts                                   int
	Moved                                   uint64
	Kinds                                   []Kind
	Bands                                   []band
	Routines                                []Routine
	Maps                                    []heatMap
	Sizes                                   []sizeClass
}

// band is a row of the charts by PE. Its times are means.
type band struct {
	Label   string
	Waiting time.Duration
	Times   [kinds]time.Duration
	Polling time.Duration
	Rest    time.Duration
}

type heatMap struct {
	ID, Title, Unit string
	Show            func(uint64) string
	Cells           [][]uint64 // from, to
	Largest         uint64
}

type sizeClass struct {
	Limit, Count uint64
	Height       float64
}

func (j *Job) writePage(w io.Writer) error {
	p := page{
		Job: j, CommandLine: strings.Join(j.Command, " "), Notes: j.notes(), Routines: j.routines(),
		Duration: j.duration(), Application: j.mean((*Record).application), Waiting: j.mean((*Record).waiting), Polling: j.polling(),
	}
	if len(j.Command) > 0 {
		p.Program = filepath.Base(j.Command[0])
	}
	for kind := range Kind(kinds) {
		if j.sum(func(r *Record) time.Duration { return r.timeIn(kind) }) > 0 {
			p.Kinds = append(p.Kinds, kind)
		}
	}
	hosts := map[string]bool{}
	for _, record := range j.PEs {
		hosts[record.Host] = true
	}
	p.Hosts = len(hosts)
	width := (len(j.PEs) + mostBands - 1) / mostBands
	p.addBands(width)
	p.addMaps(width)
	p.addSizes()
	parsed, err := template.New("").Funcs(template.FuncMap{
		"time": showTime, "count": showCount, "roughly": showRoughly, "bytes": showBytes, "share": showShare[time.Duration], "percent": percent[time.Duration],
		"perPE":   func(d time.Duration) time.Duration { return d / time.Duration(len(j.PEs)) },
		"perCall": func(r Routine) time.Duration { return r.Time / time.Duration(max(r.Calls, 1)) },
		"heat":    func(n, largest uint64) float64 { return math.Round(8 + 0.92*percent(n, largest)) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return parsed.Execute(w, p)
}

func (p *page) addBands(width int) {
	for records := range slices.Chunk(p.PEs, width) {
		first, part := len(p.Bands)*width, Job{PEs: records}
		b := band{Label: fmt.Sprint(first), Waiting: part.mean((*Record).waiting), Polling: part.polling(), Rest: part.mean((*Record).application)}
		if len(records) > 1 {
			b.Label += fmt.Sprint("–", first+len(records)-1)
		}
		for kind := range Kind(kinds) {
			b.Times[kind] = part.mean(func(r *Record) time.Duration { return r.timeIn(kind) })
		}
		p.Bands = append(p.Bands, b)
	}
}

func (p *page) addMaps(width int) {
	p.Maps = []heatMap{
		{ID: "transfers", Title: "Traffic of puts and gets", Unit: "bytes", Show: showBytes},
		{ID: "collectives", Title: "Traffic of collectives", Unit: "bytes", Show: showBytes},
		{ID: "atomics", Title: "Atomic operations", Unit: "operations", Show: showCount},
	}
	for i := range p.Maps {
		for range p.Bands {
			p.Maps[i].Cells = append(p.Maps[i].Cells, make([]uint64, len(p.Bands)))
		}
	}
	add := func(m *heatMap, from, to int, n uint64) {
		cell := &m.Cells[from/width][to/width]
		*cell += n
		m.Largest = max(m.Largest, *cell)
	}
	for pe, record := range p.PEs {
		for _, peer := range record.Peers {
			add(&p.Maps[0], pe, peer.PE, peer.Put)
			add(&p.Maps[0], peer.PE, pe, peer.Got)
			add(&p.Maps[1], pe, peer.PE, peer.Collective)
			add(&p.Maps[2], pe, peer.PE, peer.Atomics.Count)
			p.Moved += peer.Put + peer.Got
		}
	}
	p.Maps = slices.DeleteFunc(p.Maps, func(m heatMap) bool { return m.Largest == 0 })
}

func (p *page) addSizes() {
	var most uint64
	for _, record := range p.PEs {
		for i, count := range record.Sizes {
			if i == len(p.Sizes) {
				p.Sizes = append(p.Sizes, sizeClass{Limit: 1 << i})
			}
			p.Sizes[i].Count += count
			most = max(most, p.Sizes[i].Count)
		}
	}
	for len(p.Sizes) > 0 && p.Sizes[0].Count == 0 {
		p.Sizes = p.Sizes[1:]
	}
	for i := range p.Sizes {
		p.Sizes[i].Height = percent(p.Sizes[i].Count, most)
	}
}
