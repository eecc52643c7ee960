package main

import (
	_ "embed"
	"fmt"
	"html/template"
	"math"
	"strings"
)

// quantity is what a plot shows over the size. Both axes are logarithmic.
type quantity struct {
	name, title string
	of          func(size int, ns float64) float64
	format      func(float64) string
}

var (
	latency   = quantity{"latency", "Time per call (lower is better)", func(_ int, ns float64) float64 { return ns }, formatTime}
	bandwidth = quantity{
		"bandwidth", "Bytes per PE over time (higher is better)",
		func(size int, ns float64) float64 { return float64(size) / ns },
		func(gbPerSecond float64) string {
			if gbPerSecond < 1 {
				return rounded(1000*gbPerSecond) + " MB/s"
			}
			return rounded(gbPerSecond) + " GB/s"
		},
	}
)

//go:embed plot.svg.tmpl
var plotTemplate string

// These are in pixels. A panel's coordinates start at the top left corner of its frame.
const (
	frameWidth, frameHeight = 340, 210
	panelWidth, panelHeight = 440, 270
	leftMargin, topMargin   = 76, 92
	legendStep              = 170
)

type (
	picture struct {
		Title                                  string
		Width, Height, FrameWidth, FrameHeight int
		Legend                                 []label
		Sizes, Values                          []label
		Panels                                 []panel
	}
	label struct {
		At   int
		Text string
		Pen  pen
	}
	panel struct {
		X, Y   int
		Title  string
		Curves []curve
	}
	curve struct {
		Points string
		Pen    pen
	}
	pen struct{ Colour, Dashes string }
)

var (
	limitPen    = pen{"#666666", "5 4"}
	libraryPens = []pen{{"#0072b2", "none"}, {"#d55e00", "none"}, {"#009e73", "none"}, {"#cc79a7", "none"}}
)

// draw returns an SVG picture with a panel for each swept operation, all on the same scales.
func draw(t *trial, q quantity) (string, error) {
	low, high := math.Inf(1), math.Inf(-1) // powers of ten
	for _, res := range t.results {
		for r, ns := range res.best {
			power := math.Log10(q.of(r.size, ns))
			low, high = min(low, math.Floor(power)), max(high, math.Floor(power)+1)
		}
	}
	x := func(size int) float64 {
		return frameWidth * math.Log2(float64(size)/smallestSwept) / math.Log2(largestSwept/smallestSwept)
	}
	y := func(power float64) float64 { return frameHeight * (high - power) / (high - low) }
	trace := func(operation string, res result, with pen) curve {
		var points []string
		for _, r := range t.rows {
			if r.operation == operation {
				points = append(points, fmt.Sprintf("%.1f,%.1f", x(r.size), y(math.Log10(q.of(r.size, res.best[r])))))
			}
		}
		return curve{strings.Join(points, " "), with}
	}

	p := picture{
		Title: q.title + ", " + t.mode.title, FrameWidth: frameWidth, FrameHeight: frameHeight,
		Width: 2*panelWidth + 8, Height: topMargin + (len(swept)+1)/2*panelHeight - 24,
	}
	for size := 64; size <= largestSwept; size *= 16 {
		p.Sizes = append(p.Sizes, label{At: int(math.Round(x(size))), Text: formatBytes(size)})
	}
	p.Sizes = append(p.Sizes, label{Text: formatBytes(smallestSwept)})
	for power := low; power <= high; power++ {
		p.Values = append(p.Values, label{At: int(math.Round(y(power))), Text: q.format(math.Pow(10, power))})
	}
	for i, res := range t.results {
		p.Legend = append(p.Legend, label{leftMargin + i*legendStep, res.library, libraryPens[i%len(libraryPens)]})
	}
	for i, s := range swept {
		curves := []curve{trace(memcpy, t.results[0], limitPen)}
		for j, res := range t.results {
			curves = append(curves, trace(s.operation, res, p.Legend[j].Pen))
		}
		p.Panels = append(p.Panels, panel{leftMargin + i%2*panelWidth, topMargin + i/2*panelHeight, s.title, curves})
	}
	p.Legend = append(p.Legend, label{leftMargin + len(t.results)*legendStep, "memcpy on one core", limitPen})

	var svg strings.Builder
	err := template.Must(template.New("plot").Parse(plotTemplate)).Execute(&svg, p)
	return svg.String(), err
}
