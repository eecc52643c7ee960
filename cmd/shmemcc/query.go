package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"goshmem/impl/version"
)

// query is something that the wrapper prints in place of running the compiler.
type query string

// The queries that follow --showme: in Open MPI's wrappers.
const (
	compilerOnly   query = "command"
	compileOptions query = "compile"
	linkOptions    query = "link"
	includeFolders query = "incdirs"
	libraryFolders query = "libdirs"
	libraries      query = "libs"
	release        query = "version"
	help           query = "help"
)

// The queries that have options of their own.
const (
	wholeCommand   query = "whole command"
	compileCommand query = "compile command"
)

var showmeQueries = []query{compilerOnly, compileOptions, linkOptions, includeFolders, libraryFolders, libraries, release, help}

// otherQueries has the options that are not of the form --showme:QUERY, without their dashes. Most are MPICH's.
var otherQueries = map[string]query{
	"showme":            wholeCommand,
	"show":              wholeCommand,
	"link-info":         wholeCommand,
	"link_info":         wholeCommand,
	"compile-info":      compileCommand,
	"compile_info":      compileCommand,
	"show-compile-info": compileOptions,
	"show-link-info":    linkOptions,
}

const usage = `Usage: %s [OPTION]... FILE...
Runs the %s compiler, which %s chooses, with what an OpenSHMEM program needs.
CUDA sources, and objects made from them, go to nvcc with the NVSHMEM interface.
All options but these go to the compiler.

  --cann             give the shmem_* names the meanings that they have in CANN SHMEM
  --cann-headers=DIR use the headers of the CANN SHMEM in DIR, which AscendC kernels need
  --emulate-npu      build against the emulator of the Ascend runtime
  --nvshmem          use nvcc and the NVSHMEM interface even though no input is CUDA
  --emulate-gpu      take nvcc's options, but build for the CPU, against the emulator of CUDA

These print something and compile nothing. They take one dash or two.

  --showme           the whole command; also -show and -link-info
  -compile-info      the command without the options for linking
  --showme:command   the compiler
  --showme:compile   the options added for compiling; also -show-compile-info
  --showme:link      the options added for linking; also -show-link-info
  --showme:incdirs   the folders of headers
  --showme:libdirs   the folders of libraries
  --showme:libs      the libraries, without -l
  --showme:version   the library's name and release
  --showme:help      this text`

// parseQuery returns the query that a word of the command line makes, or none.
func parseQuery(word string) (query, error) {
	option, isOption := strings.CutPrefix(word, "-")
	if !isOption {
		return "", nil
	}
	option = strings.TrimPrefix(option, "-")
	if q, known := otherQueries[option]; known || !strings.HasPrefix(option, "showme") {
		return q, nil
	}
	if q := query(strings.TrimPrefix(option, "showme:")); slices.Contains(showmeQueries, q) {
		return q, nil
	}
	return "", fmt.Errorf("%q is not known. Use --showme, --showme:compile, --showme:link, or another query from --showme:help", word)
}

// answer is the text that a request's query asks for. Words are quoted for the shell.
func answer(wrapper string, q query, b build) string {
	c, added := b.describe()
	var words []string
	switch q {
	case help:
		return fmt.Sprintf(usage, wrapper, c.language, c.variable)
	case release:
		return fmt.Sprintf("%s: %s %s (Language: %s)", wrapper, version.Name, version.Release, c.language)
	case wholeCommand, compileCommand:
		return b.script()
	case compilerOnly:
		words = c.words
	case compileOptions:
		words = b.compileOptions()
	case linkOptions:
		words = b.linkOptions()
	case includeFolders:
		words = added.includeFolders
	case libraryFolders:
		words = added.libraryFolders
	case libraries:
		words = added.libraries
	}
	return shellquote.Join(words...)
}
