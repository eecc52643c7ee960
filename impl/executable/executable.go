// Package executable tells whether two processes run the same program, and so lay out their global variables alike.
package executable

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"unsafe"

	"goshmem/impl/memory"
)

// Image is the executable as this process has loaded it. The zero value has no segments.
type Image struct {
	headers  []byte // the ELF header and the program headers
	segments []elf.Prog64
	bias     uintptr // what the loader added to the segments' addresses
}

// At reads the image whose lowest segment lies at an address, which may be 0.
func At(address uintptr) Image {
	if address == 0 {
		return Image{}
	}
	header := (*elf.Header64)(memory.At(address))
	if !bytes.HasPrefix(header.Ident[:], []byte(elf.ELFMAG)) {
		return Image{}
	}
	image := Image{
		headers:  memory.Bytes(memory.At(address), header.Phoff+uint64(header.Phnum)*uint64(header.Phentsize)),
		segments: unsafe.Slice((*elf.Prog64)(memory.At(address+uintptr(header.Phoff))), header.Phnum),
	}
	image.bias = address - uintptr(image.ofType(elf.PT_LOAD)[0].Vaddr)
	return image
}

func (image Image) ofType(kind elf.ProgType) []elf.Prog64 {
	return slices.DeleteFunc(slices.Clone(image.segments), func(s elf.Prog64) bool { return elf.ProgType(s.Type) != kind })
}

func (image Image) loaded(segment elf.Prog64) []byte {
	return memory.Bytes(memory.At(image.bias+uintptr(segment.Vaddr)), segment.Filesz)
}

// BuildID returns the checksum that the linker left, or nothing. Equal ones mean the same program. Different ones may
// not, since they also cover the debug information.
func (image Image) BuildID() []byte {
	for _, segment := range image.ofType(elf.PT_NOTE) {
		if id := findBuildID(image.loaded(segment), max(segment.Align, 4)); id != nil {
			return id
		}
	}
	return nil
}

func findBuildID(notes []byte, alignment uint64) []byte {
	const headerSize, buildIDType, owner = 12, 3, "GNU\x00"
	for len(notes) >= headerSize {
		nameEnd := headerSize + uint64(binary.NativeEndian.Uint32(notes))
		start := memory.AlignUp(nameEnd, alignment)
		end := start + uint64(binary.NativeEndian.Uint32(notes[4:]))
		if start < nameEnd || end < start || end > uint64(len(notes)) {
			return nil
		}
		if binary.NativeEndian.Uint32(notes[8:]) == buildIDType && string(notes[headerSize:nameEnd]) == owner {
			return slices.Clone(notes[start:end])
		}
		notes = notes[min(max(memory.AlignUp(end, alignment), end), uint64(len(notes))):]
	}
	return nil
}

// Digest is a checksum of the code and data, which stripping or building in another folder leaves alone. It reads all
// of them. If the file cannot be read, the read-only segments in memory stand for it.
func (image Image) Digest() []byte {
	sum := sha256.New()
	file := image.open()
	if file != nil {
		defer file.Close()
	}
	for _, segment := range image.ofType(elf.PT_LOAD) {
		_ = binary.Write(sum, binary.LittleEndian, [2]uint64{segment.Vaddr, segment.Memsz})
		for _, part := range image.contents(segment) {
			if file != nil {
				_, _ = io.Copy(sum, io.NewSectionReader(file, int64(part.Off), int64(part.Filesz))) // a failure shows as a difference
			} else if elf.ProgFlag(segment.Flags)&(elf.PF_R|elf.PF_W) == elf.PF_R {
				sum.Write(image.loaded(part))
			}
		}
	}
	return sum.Sum(nil)
}

// open returns the image's file, or nil. The kernel names the loader's if that was run as a command.
func (image Image) open() *os.File {
	file, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil
	}
	headers := make([]byte, len(image.headers))
	if _, err := file.ReadAt(headers, 0); err != nil || !bytes.Equal(headers, image.headers) {
		file.Close()
		return nil
	}
	return file
}

// contents returns the parts of a segment other than the headers and the notes, which describe the file.
func (image Image) contents(segment elf.Prog64) (parts []elf.Prog64) {
	from, end := max(segment.Off, uint64(len(image.headers))), segment.Off+segment.Filesz
	addUpTo := func(to uint64) {
		if from < to {
			parts = append(parts, elf.Prog64{Off: from, Vaddr: segment.Vaddr + from - segment.Off, Filesz: to - from})
		}
	}
	for _, note := range image.ofType(elf.PT_NOTE) {
		if note.Off >= from && note.Off < end {
			addUpTo(note.Off)
			from = note.Off + note.Filesz
		}
	}
	addUpTo(end)
	return parts
}
