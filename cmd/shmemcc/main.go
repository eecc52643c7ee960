// Command shmemcc runs the C or C++ compiler with the options that an OpenSHMEM program needs.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"goshmem/cmd/internal/prefix"
	"goshmem/impl/config"
)

func main() {
	name := filepath.Base(os.Args[0])
	if err := run(name, os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func run(name string, arguments []string) error {
	variable, compiler, err := chooseCompiler(name)
	if err != nil {
		return err
	}
	r, err := parse(arguments)
	if err != nil {
		return err
	}
	root, err := prefix.Find()
	if err != nil {
		return err
	}
	emulator := ""
	if r.emulate {
		if emulator, err = prefix.Emulator(); err != nil {
			return err
		}
	}
	words := r.words(compiler, root, emulator)
	if r.show != "" {
		_, err := fmt.Println(shellquote.Join(words...))
		return err
	}
	path, err := exec.LookPath(words[0])
	if err != nil {
		return fmt.Errorf("cannot find the compiler %q. Install it, or name another in %s", words[0], variable)
	}
	// A compiler setting that leads back here would otherwise loop for ever.
	const guard = "SHMEMCC_RUNNING"
	if os.Getenv(guard) == variable {
		return fmt.Errorf("%s=%s runs this wrapper again. Name a real compiler", variable, strings.Join(compiler, " "))
	}
	if err := os.Setenv(guard, variable); err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", path, syscall.Exec(path, words, os.Environ()))
}

// chooseCompiler goes by the wrapper's name. It reads only its own setting: a bad run-time one must not stop a build.
func chooseCompiler(name string) (variable string, words []string, err error) {
	settings, err := config.Load(config.Environment{"SHMEM_CC": os.Getenv("SHMEM_CC"), "SHMEM_CXX": os.Getenv("SHMEM_CXX")})
	if slices.ContainsFunc([]string{"c++", "cxx", "CC"}, func(part string) bool { return strings.Contains(name, part) }) {
		return "SHMEM_CXX", strings.Fields(settings.CXX), err
	}
	return "SHMEM_CC", strings.Fields(settings.CC), err
}
