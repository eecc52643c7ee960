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
	macros                         []string
}

const ownLibrary = "shmem"

func additionsFor(r request) (a additions, err error) {
	root, err := prefix.Find()
	if err != nil {
		return a, err
	}
	switch {
	case r.cannHeaders != "": // they give the shmem_* names CANN's meaning too, and include/cann would hide some of them
		a.includeFolders = append([]string{filepath.Join(root, "include", "ascendc")}, cannIncludeFolders(r.cannHeaders)...)
	case r.cann:
		a.includeFolders = append(a.includeFolders, filepath.Join(root, "include", "cann"))
	}
	a.addPackage(filepath.Join(root, "include"), filepath.Join(root, "lib"), ownLibrary)
	if r.emulateNPU {
		emulator, err := prefix.Emulator()
		if err != nil {
			return a, err
		}
		a.addPackage(filepath.Join(emulator, "include"), filepath.Join(emulator, "lib64"), "ascendcl")
	}
	a.libraries = append(a.libraries, "m")
	return a, nil
}

// gpuAdditionsFor puts the NVSHMEM interface, and the emulator if that is asked for, before the usual additions.
func gpuAdditionsFor(r request) (a additions, err error) {
	nvshmem, err := prefix.NVSHMEM()
	if err != nil {
		return a, err
	}
	a.addPackage(filepath.Join(nvshmem, "include"), filepath.Join(nvshmem, "lib"), "nvshmem_host", "nvshmem_device")
	if r.emulateGPU {
		emulator, err := prefix.GPUEmulator()
		if err != nil {
			return a, err
		}
		a.addPackage(filepath.Join(emulator, "include"), filepath.Join(emulator, "lib"), "cudart", "cuda")
		a.macros = append(a.macros, "GOSHMEM_GPU_EMULATOR")
	}
	usual, err := additionsFor(r)
	a.includeFolders = append(a.includeFolders, usual.includeFolders...)
	a.libraryFolders = append(a.libraryFolders, usual.libraryFolders...)
	a.libraries = append(a.libraries, usual.libraries...)
	return a, err
}

func (a *additions) addPackage(includeFolder, libraryFolder string, libraries ...string) {
	a.includeFolders = append(a.includeFolders, includeFolder)
	a.libraryFolders = append(a.libraryFolders, libraryFolder)
	a.libraries = append(a.libraries, libraries...)
}

func (a additions) compileOptions() (options []string) {
	for _, folder := range a.includeFolders {
		options = append(options, "-I"+folder)
	}
	for _, macro := range a.macros {
		options = append(options, "-D"+macro)
	}
	return options
}

func (a additions) linkOptions() []string {
	return slices.Concat(a.folderOptions(), a.libraryOptions())
}

func (a additions) folderOptions() (options []string) {
	for _, folder := range a.libraryFolders {
		options = slices.Concat(options, []string{"-L" + folder}, runPath(folder))
	}
	return options
}

func (a additions) libraryOptions() (options []string) {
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
