package main

import (
	"slices"
	"strings"
)

// roffWriter builds a page for the man macros.
type roffWriter struct {
	strings.Builder

	parameters []string // set in italics, where other code is bold
}

// escape keeps roff from reading commands into text, and from turning the signs of code into typographic ones.
var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`).Replace

func bold(text string) string   { return `\fB` + escape(text) + `\fR` }
func italic(text string) string { return `\fI` + escape(text) + `\fR` }

func unbroken(roff string) string { return strings.ReplaceAll(roff, " ", `\ `) }

func (w *roffWriter) request(words ...string) { w.WriteString("." + strings.Join(words, " ") + "\n") }

func (w *roffWriter) heading(title string) { w.request("SH", title) }

// line writes roff that is no request.
func (w *roffWriter) line(roff string) {
	if strings.HasPrefix(roff, ".") {
		w.WriteString(`\&`)
	}
	w.WriteString(roff + "\n")
}

// hanging writes a line whose continuations are indented.
func (w *roffWriter) hanging(roff string) {
	w.request("in", "+8n")
	w.request("ti", "-8n")
	w.line(roff)
	w.request("in")
}

// definition writes a term, which is roff, and beside it lines of text with markup.
func (w *roffWriter) definition(term, text string) {
	w.request("TP")
	w.line(term)
	for i, line := range strings.Split(text, "\n") {
		if i > 0 {
			w.request("br")
		}
		w.prose(line)
	}
}

// section writes text in the markup that pageText describes, or nothing if there is none.
func (w *roffWriter) section(title, text string) {
	if text == "" {
		return
	}
	w.heading(title)
	afterHeading := true
	for paragraph := range strings.SplitSeq(strings.TrimSpace(text), "\n\n") {
		heading, isHeading := strings.CutPrefix(paragraph, "# ")
		if !afterHeading && !isHeading && !strings.HasPrefix(paragraph, "- ") {
			w.request("PP")
		}
		switch {
		case isHeading:
			w.request("SS", escape(heading))
		case strings.HasPrefix(paragraph, "    "):
			w.example(paragraph)
		default:
			w.paragraph(paragraph)
		}
		afterHeading = isHeading
	}
}

func (w *roffWriter) example(text string) {
	w.request("EX")
	for line := range strings.SplitSeq(text, "\n") {
		w.line(escape(line))
	}
	w.request("EE")
}

func (w *roffWriter) paragraph(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		line, isItem := strings.CutPrefix(line, "- ")
		if isItem {
			w.request("IP", `\(bu`, "3")
		}
		w.prose(strings.TrimSpace(line))
	}
}

// prose writes a line in which backquotes enclose code.
func (w *roffWriter) prose(line string) {
	parts := strings.Split(line, "`")
	for i, part := range parts {
		switch {
		case i%2 == 0:
			parts[i] = escape(part)
		case slices.Contains(w.parameters, part):
			parts[i] = italic(part)
		default:
			parts[i] = bold(part)
		}
	}
	w.line(strings.Join(parts, ""))
}
