package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// request is a command line, split into what the wrapper acts on and what it passes to the compiler.
type request struct {
	passed        []string
	cann, emulate bool
	show          string // "", "command", "compile" or "link"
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
		option, part, _ := strings.Cut(word, ":")
		switch {
		case word == "--cann":
			r.cann = true
		case word == "--emulate-npu":
			r.emulate = true
		case word == "--showme" || word == "-showme" || word == "-show":
			r.show = "command"
		case option == "--showme" || option == "-showme":
			if r.show = part; part != "compile" && part != "link" {
				return r, fmt.Errorf("%s is not known. Use --showme, --showme:compile or --showme:link", word)
			}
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

// words returns the command to run, or the part of it that was asked for.
func (r request) words(compiler []string, root, emulator string) []string {
	var compile []string
	if r.cann {
		compile = append(compile, "-I"+filepath.Join(root, "include", "cann"))
	}
	compile = append(compile, "-I"+filepath.Join(root, "include"))
	link := searchFor(filepath.Join(root, "lib"))
	// The library must stay even where --as-needed sees no use for it yet, as with a later archive or a plug-in.
	link = append(link, "-Wl,--push-state,--no-as-needed", "-lshmem", "-Wl,--pop-state")
	if r.emulate {
		compile = append(compile, "-I"+filepath.Join(emulator, "include"))
		link = slices.Concat(link, searchFor(filepath.Join(emulator, "lib64")), []string{"-lascendcl"})
	}
	link = append(link, "-lm")
	switch {
	case r.show == "compile":
		return compile
	case r.show == "link":
		return link
	case !r.hasInput && r.show == "":
		// With a library on its line, a compiler that is only asked for its version would try to link.
		return slices.Concat(compiler, r.passed)
	case r.stopsEarly || r.hasInput && !r.linksInput:
		link = nil
	}
	return slices.Concat(compiler, compile, r.passed, link)
}

func searchFor(folder string) []string {
	if strings.Contains(folder, ",") { // -Wl would split it
		return []string{"-L" + folder, "-Xlinker", "-rpath", "-Xlinker", folder}
	}
	return []string{"-L" + folder, "-Wl,-rpath," + folder}
}
