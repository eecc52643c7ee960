// Command patch edits the Go runtime in a built libshmem.so, where Go has no setting for what the library needs.
// It refuses a library in which it does not find exactly what it expects.
package main

import (
	"bytes"
	"debug/elf"
	"fmt"
	"log"
	"os"
	"slices"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: patch LIBRARY")
	}
	if err := patch(os.Args[1]); err != nil {
		log.Fatalf("%s: %v", os.Args[1], err)
	}
}

func patch(path string) error {
	image, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	lib, err := parse(image)
	if err != nil {
		return err
	}
	table, err := lib.contents("runtime.sigtable")
	if err != nil {
		return err
	}
	if err := keepSignalsBlocked(table); err != nil {
		return err
	}
	if lib.file.Machine == elf.EM_AARCH64 {
		if err := patchAarch64(lib); err != nil {
			return err
		}
	}
	return os.WriteFile(path, image, 0o755)
}

// library finds the parts of an ELF image. They are slices of it, to be edited in place.
type library struct {
	image   []byte
	file    *elf.File
	symbols []elf.Symbol
}

func parse(image []byte) (library, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return library{}, err
	}
	symbols, err := file.Symbols()
	return library{image, file, symbols}, err
}

func (l library) symbol(name string) (elf.Symbol, error) {
	i := slices.IndexFunc(l.symbols, func(s elf.Symbol) bool { return s.Name == name })
	if i < 0 {
		return elf.Symbol{}, fmt.Errorf("this Go release has no %s", name)
	}
	return l.symbols[i], nil
}

func (l library) bytesAt(symbol elf.Symbol, size uint64) []byte {
	section := l.file.Sections[symbol.Section]
	offset := symbol.Value - section.Addr + section.Offset
	return l.image[offset : offset+size]
}

func (l library) contents(name string) ([]byte, error) {
	symbol, err := l.symbol(name)
	if err != nil {
		return nil, err
	}
	return l.bytesAt(symbol, symbol.Size), nil
}

func (l library) goCode() ([]byte, error) {
	start, err := l.symbol("runtime.text")
	if err != nil {
		return nil, err
	}
	end, err := l.symbol("runtime.etext")
	if err != nil {
		return nil, err
	}
	return l.bytesAt(start, end.Value-start.Value), nil
}
