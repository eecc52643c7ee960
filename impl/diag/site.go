package diag

import (
	"bufio"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// site is a place in a program's code, in terms that another process can look up.
type site struct {
	File   string `json:",omitempty"`
	Offset uint64 `json:",omitempty"`
}

// codeMapping is a line of the process's map that holds code.
type codeMapping struct {
	start, end, offset uint64
	file               string // empty if it has none
}

// The mappings that calls have come from. Code does not move, and the process's map is slow to read.
var (
	codeMutex    sync.Mutex
	codeMappings []codeMapping
)

func siteOf(returnAddress uintptr) site {
	if returnAddress == 0 {
		return site{}
	}
	call := uint64(returnAddress) - 1
	codeMutex.Lock()
	defer codeMutex.Unlock()
	i := slices.IndexFunc(codeMappings, func(m codeMapping) bool { return m.start <= call && call < m.end })
	if i < 0 {
		i = len(codeMappings)
		codeMappings = append(codeMappings, findMapping(call))
	}
	if m := codeMappings[i]; m.file != "" {
		return site{m.file, call - m.start + m.offset}
	}
	return site{}
}

// findMapping reads no more of the map than it must. A program's code comes first, and its neighbours' memory can take
// hundreds of lines after that.
func findMapping(address uint64) codeMapping {
	none := codeMapping{start: address, end: address + 1}
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return none
	}
	defer maps.Close()
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		var (
			m      codeMapping
			access string
		)
		line := lines.Text()
		_, _ = fmt.Sscanf(line, "%x-%x %s %x", &m.start, &m.end, &access, &m.offset)
		if m.end <= address {
			continue
		}
		if name := strings.IndexByte(line, '/'); name >= 0 && m.start <= address {
			m.file = line[name:]
			return m
		}
		break
	}
	return none
}

var siteLines sync.Map // site to its line; a program that takes its errors back may meet the same one often

// line returns the site as file:line, or nothing if the program has no debug information.
func (s site) line() string {
	known, ok := siteLines.Load(s)
	if !ok {
		known = s.readLine()
		siteLines.Store(s, known)
	}
	return known.(string)
}

func (s site) readLine() string {
	file, err := elf.Open(s.File)
	if err != nil {
		return ""
	}
	defer file.Close()
	var address uint64
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && s.Offset-segment.Off < segment.Filesz {
			address = s.Offset - segment.Off + segment.Vaddr
		}
	}
	data, err := file.DWARF()
	if err != nil {
		return ""
	}
	reader := data.Reader()
	unit, err := reader.SeekPC(address)
	if err != nil {
		return ""
	}
	lines, err := data.LineReader(unit)
	if err != nil || lines == nil {
		return ""
	}
	name, number := lineAt(lines, address)
	if isOurHeader(name) { // the user wants the line that called its inline code
		name, number = inlinedAt(data, reader, lines.Files(), address)
	}
	if name == "" {
		return ""
	}
	return fmt.Sprintf("%s:%d", filepath.Base(name), number)
}

func isOurHeader(path string) bool {
	return strings.HasSuffix(path, "shmem.h") || strings.HasSuffix(path, "shmemx.h") || strings.HasSuffix(filepath.Dir(path), "include/goshmem")
}

// lineAt scans the whole table, whose sequences need not be in order.
func lineAt(lines *dwarf.LineReader, address uint64) (string, int) {
	previous := dwarf.LineEntry{EndSequence: true}
	for entry := previous; lines.Next(&entry) == nil; previous = entry {
		if !previous.EndSequence && previous.File != nil && previous.Address <= address && address < entry.Address {
			return previous.File.Name, previous.Line
		}
	}
	return "", 0
}

// inlinedAt returns the place of the program's innermost inlined call that covers an address in the reader's unit.
func inlinedAt(data *dwarf.Data, reader *dwarf.Reader, files []*dwarf.LineFile, address uint64) (name string, number int) {
	for {
		entry, _ := reader.Next()
		if entry == nil || entry.Tag == dwarf.TagCompileUnit {
			return name, number
		}
		file, _ := entry.Val(dwarf.AttrCallFile).(int64)
		line, _ := entry.Val(dwarf.AttrCallLine).(int64)
		if entry.Tag != dwarf.TagInlinedSubroutine || uint64(file) >= uint64(len(files)) || files[file] == nil || isOurHeader(files[file].Name) {
			continue
		}
		ranges, _ := data.Ranges(entry)
		for _, span := range ranges {
			if span[0] <= address && address < span[1] {
				name, number = files[file].Name, int(line)
			}
		}
	}
}
