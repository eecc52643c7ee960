// Command shmemcc runs the C or C++ compiler with the options that an OpenSHMEM program needs.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"goshmem/impl/config"
	_ "goshmem/impl/limits"
	"goshmem/impl/version"
)

func main() {
	name := filepath.Base(os.Args[0])
	if err := run(name, os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func run(name string, arguments []string) error {
	c, err := chooseCompiler(name)
	if err != nil {
		return err
	}
	r, err := parse(arguments)
	if err != nil {
		return err
	}
	if err := r.refuseStaticLink(c); err != nil {
		return err
	}
	added, err := additionsFor(r)
	if err != nil {
		return err
	}
	if r.query != "" {
		_, err := fmt.Println(answer(name, r, c, added))
		return err
	}
	return c.exec(r.command(c, added))
}

// compiler is the real compiler behind one of the wrapper's names.
type compiler struct {
	language string
	variable string // the setting that chooses it
	words    []string
}

// chooseCompiler goes by the wrapper's name. It reads only its own setting: a bad run-time one must not stop a build.
func chooseCompiler(name string) (compiler, error) {
	// The Fortran names exist so that a build does not find another library's wrapper further along PATH.
	if strings.Contains(name, "fort") {
		return compiler{}, errors.New(version.Name + " has no Fortran interface. Call the C routines through ISO_C_BINDING, " +
			"and link with your Fortran compiler and the options from shmemcc --showme:link")
	}
	settings, err := config.Load(config.Environment{"SHMEM_CC": os.Getenv("SHMEM_CC"), "SHMEM_CXX": os.Getenv("SHMEM_CXX")})
	if slices.ContainsFunc([]string{"c++", "cxx", "CC"}, func(part string) bool { return strings.Contains(name, part) }) {
		return compiler{"C++", "SHMEM_CXX", strings.Fields(settings.CXX)}, err
	}
	return compiler{"C", "SHMEM_CC", strings.Fields(settings.CC)}, err
}

// exec replaces this process by the compiler.
func (c compiler) exec(command []string) error {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return fmt.Errorf("cannot find the compiler %q. Install it, or name another in %s", command[0], c.variable)
	}
	// A compiler setting that leads back here would otherwise loop for ever.
	const guard = "SHMEMCC_RUNNING"
	if os.Getenv(guard) == c.variable {
		return fmt.Errorf("%s=%s runs this wrapper again. Name a real compiler", c.variable, strings.Join(c.words, " "))
	}
	if err := os.Setenv(guard, c.variable); err != nil {
		return err
	}
	return fmt.Errorf("cannot run %s: %w", path, syscall.Exec(path, command, os.Environ()))
}
