package main

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed manual
var manualTexts embed.FS

// pageText is what manual/pages says about some families. The tables supply their prototypes, types and names.
//
// In the texts, blank lines separate paragraphs, `x` is code, "- " starts an item, "# " a heading and four spaces a line
// of an example. ${name} stands for a passage of manual/shared.yaml.
type pageText struct {
	Name, Summary        string
	Also                 []string // further names that lead to the page
	Routines, Deprecated []string // patterns for the families' untyped names
	Index                []string // the headers whose pages an overview lists
	Description          string
	Arguments            map[string]string
	Returns, Diagnostics string
	See                  []string
}

// sharedText is manual/shared.yaml.
type sharedText struct{ Arguments, Passages map[string]string }

// page is one manual page.
type page struct {
	pageText

	header              string
	current, deprecated []family
}

func (p *page) families() []family { return slices.Concat(p.current, p.deprecated) }

// section is 3 for routines, and 7 for an overview.
func (p *page) section() string {
	if p.Index != nil {
		return "7"
	}
	return "3"
}

func (p *page) fileFor(name string) string { return name + "." + p.section() }

// loadManual returns the pages, which between them describe every routine and each of its parameters.
func loadManual() ([]*page, error) {
	var shared sharedText
	if err := decode("manual/shared.yaml", &shared); err != nil {
		return nil, err
	}
	files, err := fs.Glob(manualTexts, "manual/pages/*.yaml")
	if err != nil {
		return nil, err
	}
	var pages []*page
	for _, file := range files {
		var texts []pageText
		if err := decode(file, &texts); err != nil {
			return nil, err
		}
		for _, text := range texts {
			pages = append(pages, &page{pageText: text})
		}
	}
	slices.SortFunc(pages, func(a, b *page) int { return cmp.Compare(a.Name, b.Name) })
	problems := []error{
		assign(pages, "shmem.h", standard()),
		assign(pages, "shmemx.h", extensions()),
		assign(pages, "aclshmem.h", cann()),
	}
	for _, p := range pages {
		problems = append(problems, p.complete(shared))
	}
	return pages, errors.Join(problems...)
}

func decode(file string, into any) error {
	text, err := manualTexts.ReadFile(file)
	if err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("capi/gen/%s: %w", file, err)
	}
	return nil
}

// assign gives each family of a header to the page that claims it.
func assign(pages []*page, header string, sections []section) error {
	for _, s := range sections {
		for _, f := range s.families {
			claims := 0
			for _, p := range pages {
				if p.claim(f, header) {
					claims++
				}
			}
			if claims != 1 {
				return fmt.Errorf("%d manual pages describe %s. List it under routines in one page of capi/gen/manual/pages", claims, f.untypedName())
			}
		}
	}
	return nil
}

func (p *page) claim(f family, header string) bool {
	matches := func(pattern string) bool {
		matched, _ := path.Match(pattern, f.untypedName()) // a bad pattern leaves its family unclaimed, which is reported
		return matched
	}
	deprecated := slices.ContainsFunc(p.Deprecated, matches)
	switch {
	case !deprecated && !slices.ContainsFunc(p.Routines, matches):
		return false
	case deprecated || strings.Contains(f.declaration, activeSet):
		p.deprecated = append(p.deprecated, f)
	default:
		p.current = append(p.current, f)
	}
	p.header = header
	return true
}

// complete fills in what the page takes from the shared text.
func (p *page) complete(shared sharedText) error {
	var problems []error
	for _, text := range []*string{&p.Description, &p.Returns, &p.Diagnostics} {
		*text = os.Expand(*text, func(name string) string {
			if shared.Passages[name] == "" {
				problems = append(problems, fmt.Errorf("the manual page %s uses the passage %q, which shared.yaml lacks", p.Name, name))
			}
			return strings.TrimSpace(shared.Passages[name])
		})
	}
	arguments := map[string]string{}
	for _, name := range p.parameters() {
		arguments[name] = cmp.Or(p.Arguments[name], shared.Arguments[name])
		if arguments[name] == "" {
			problems = append(problems, fmt.Errorf("the manual page %s does not describe the argument %s", p.Name, name))
		}
	}
	p.Arguments = arguments
	return errors.Join(problems...)
}

// parameters lists the names of all routines' parameters, with the context first as in the prototypes.
func (p *page) parameters() (names []string) {
	for _, r := range expand(p.families()) {
		for i, parameter := range r.params {
			switch {
			case parameter.name == "..." || slices.Contains(names, parameter.name):
			case r.hasContext && i == 0:
				names = slices.Insert(names, 0, parameter.name)
			default:
				names = append(names, parameter.name)
			}
		}
	}
	return names
}

// titles are the names in the page's heading: its own, and one for each family.
func (p *page) titles() []string {
	titles := []string{p.Name}
	for _, f := range p.families() {
		name := f.untypedName()
		if !slices.Contains(titles, name) {
			titles = append(titles, name)
		}
	}
	return titles
}

// otherNames are all that lead to the page, besides its own.
func (p *page) otherNames() []string {
	names := slices.Concat(p.titles(), p.Also)
	for _, r := range expand(p.families()) {
		names = append(names, r.name)
		if p.header != "aclshmem.h" { // CANN has no profiling names
			names = append(names, r.twin())
		}
	}
	for _, a := range harmlessAliases() {
		if slices.Contains(names, a.target) {
			names = append(names, a.name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == p.Name })
}

// writeManual writes sections 3 and 7 into a folder that lacks them. A page's other names are symbolic links, which take
// no blocks of the disk.
func writeManual(folder string) error {
	pages, err := loadManual()
	if err != nil {
		return err
	}
	for _, p := range pages {
		section := filepath.Join(folder, "man"+p.section())
		if err := writeFile(filepath.Join(section, p.fileFor(p.Name)), p.roff(pages)); err != nil {
			return err
		}
	}
	for _, p := range pages {
		for _, name := range p.otherNames() {
			if err := os.Symlink(p.fileFor(p.Name), filepath.Join(folder, "man"+p.section(), p.fileFor(name))); err != nil {
				return err
			}
		}
	}
	return nil
}
