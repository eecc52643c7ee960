package main

import (
	"path/filepath"
	"slices"
	"strings"

	"goshmem/cmd/internal/prefix"
)

// additions is what the wrapper adds to a compiler's command line.
type additions struct {
	includeFolders, libraryFolders []string
	libraries                      []string // without -l
}

const ownLibrary = "shmem"

func additionsFor(r request) (a additions, err error) {
	root, err := prefix.Find()
	if err != nil {
		return a, err
	}
	if r.cann {
		a.includeFolders = append(a.includeFolders, filepath.Join(root, "include", "cann"))
	}
	a.addPackage(filepath.Join(root, "include"), filepath.Join(root, "lib"), ownLibrary)
	if r.emulate {
		emulator, err := prefix.Emulator()
		if err != nil {
			return a, err
		}
		a.addPackage(filepath.Join(emulator, "include"), filepath.Join(emulator, "lib64"), "ascendcl")
	}
	a.libraries = append(a.libraries, "m")
	return a, nil
}

func (a *additions) addPackage(includeFolder, libraryFolder, library string) {
	a.includeFolders = append(a.includeFolders, includeFolder)
	a.libraryFolders = append(a.libraryFolders, libraryFolder)
	a.libraries = append(a.libraries, library)
}

func (a additions) compileOptions() (options []string) {
	for _, folder := range a.includeFolders {
		options = append(options, "-I"+folder)
	}
	return options
}

func (a additions) linkOptions() (options []string) {
	for _, folder := range a.libraryFolders {
		options = slices.Concat(options, []string{"-L" + folder}, runPath(folder))
	}
	for _, library := range a.libraries {
		if library == ownLibrary {
			// It must stay even where --as-needed sees no use for it yet, as with a later archive or a plug-in.
			options = append(options, "-Wl,--push-state,--no-as-needed", "-l"+library, "-Wl,--pop-state")
		} else {
			options = append(options, "-l"+library)
		}
	}
	return options
}

func runPath(folder string) []string {
	if strings.Contains(folder, ",") { // -Wl would split it
		return []string{"-Xlinker", "-rpath", "-Xlinker", folder}
	}
	return []string{"-Wl,-rpath," + folder}
}
