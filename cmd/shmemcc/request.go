package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"goshmem/impl/version"
)

// request is a command line, split into what the wrapper acts on and what it passes to the compiler.
type request struct {
	passed        []string
	cann, nvshmem bool
	cannHeaders   string // the user's copy of CANN SHMEM, if any
	emulateNPU    bool
	emulateGPU    bool
	query         query  // none if the compiler is to run
	static        string // the option that asks for a static program, if any
	hasInput      bool
	linksInput    bool // some input is no header to precompile
	stopsEarly    bool // before linking
}

// Compiler options that stop before the link, and those whose value is the next word and so is no input file.
var (
	earlyStops = []string{"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-r"}
	headers    = []string{".h", ".hh", ".hpp", ".hxx", ".H"}
	withValue  = []string{
		"-o", "-x", "-I", "-L", "-D", "-U", "-B", "-MF", "-MT", "-MQ", "-include", "-imacros", "-isystem", "-iquote",
		"-idirafter", "-isysroot", "--sysroot", "-target", "--param", "-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang",
	}
)

func parse(arguments []string) (r request, err error) {
	language := "none"
	for i := 0; i < len(arguments); i++ {
		word := arguments[i]
		q, err := parseQuery(word)
		switch {
		case word == "--cann":
			r.cann = true
		case word == cannHeadersOption || strings.HasPrefix(word, cannHeadersOption+"="):
			_, folder, _ := strings.Cut(word, "=")
			if r.cannHeaders, err = findCANNHeaders(folder); err != nil {
				return r, err
			}
		case word == "--emulate-npu":
			r.emulateNPU = true
		case word == "--nvshmem":
			r.nvshmem = true
		case word == "--emulate-gpu":
			r.emulateGPU = true
		case err != nil:
			return r, err
		case q != "":
			r.query = q
		case isStatic(word):
			r.passed, r.static = append(r.passed, word), word
		case slices.Contains(withValue, word) && i+1 < len(arguments):
			i++
			r.passed = append(r.passed, word, arguments[i])
			if word == "-x" {
				language = arguments[i]
			}
		case strings.HasPrefix(word, "-x"):
			r.passed, language = append(r.passed, word), word[2:]
		default:
			r.passed = append(r.passed, word)
			r.stopsEarly = r.stopsEarly || slices.Contains(earlyStops, word)
			if word == "-" || !strings.HasPrefix(word, "-") || strings.HasPrefix(word, "-l") {
				header := strings.HasSuffix(language, "-header") || language == "none" && slices.Contains(headers, filepath.Ext(word))
				r.hasInput, r.linksInput = true, r.linksInput || !header
			}
		}
	}
	return r, nil
}

func isStatic(option string) bool {
	return slices.Contains([]string{"-static", "--static", "-static-pie", "--static-pie"}, option)
}

// links reports whether the compiler is to link, or the query asks how it would.
func (r request) links() bool {
	switch {
	case r.stopsEarly:
		return false
	case r.query == "":
		return r.linksInput
	case r.query == wholeCommand:
		return r.linksInput || !r.hasInput
	}
	return r.query == linkOptions
}

// refuseStaticLink gives the reason where the linker would only miss -lshmem, or take another library's libshmem.a.
func (r request) refuseStaticLink(c compiler) error {
	option := r.static
	if i := slices.IndexFunc(c.words, isStatic); i >= 0 {
		option = c.words[i] + " in " + c.variable
	}
	if option == "" || !r.links() {
		return nil
	}
	return fmt.Errorf("cannot link with %s: %s is a shared library only. Leave the option out; "+
		"-Wl,-Bstatic -lNAME -Wl,-Bdynamic links another library statically", option, version.Name)
}
