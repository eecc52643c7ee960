package diag

import (
	"cmp"
	"debug/elf"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"goshmem/impl/memory"
)

// Variable is one of the executable's global or static variables.
type Variable struct {
	Name          string
	Address, Size uint64
}

// Variables lists them by their address in this process.
type Variables []Variable

// ReadVariables reads the executable's symbols. A stripped program has none.
func ReadVariables() (variables Variables) {
	file, err := elf.Open("/proc/self/exe")
	if err != nil {
		return nil
	}
	defer file.Close()
	const entryKey = 9 // AT_ENTRY
	vector, _ := unix.Auxv()
	entry := slices.IndexFunc(vector, func(pair [2]uintptr) bool { return pair[0] == entryKey })
	if entry < 0 {
		return nil
	}
	symbols, _ := file.Symbols()
	for _, symbol := range symbols {
		if elf.ST_TYPE(symbol.Info) == elf.STT_OBJECT && symbol.Size > 0 {
			variables = append(variables, Variable{plainName(symbol.Name), symbol.Value + uint64(vector[entry][1]) - file.Entry, symbol.Size})
		}
	}
	// Of symbols that overlap, only the outermost tells where the object ends.
	slices.SortFunc(variables, func(a, b Variable) int { return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(b.Size, a.Size)) })
	var end uint64
	return slices.DeleteFunc(variables, func(v Variable) bool {
		inner := v.Address+v.Size <= end
		end = max(end, v.Address+v.Size)
		return inner
	})
}

// plainName undoes what compilers add to a variable's name. Of a C++ name it keeps the last identifier, without the scopes.
func plainName(symbol string) string {
	const digits = "0123456789"
	if stem := strings.TrimRight(symbol, digits); stem != symbol && strings.HasSuffix(stem, ".") {
		symbol = stem[:len(stem)-1]
	}
	name := symbol
	for rest, mangled := strings.CutPrefix(symbol, "_Z"); mangled && rest != ""; {
		after := strings.TrimLeft(rest, digits)
		length, _ := strconv.Atoi(rest[:len(rest)-len(after)])
		if length == 0 || length > len(after) {
			rest = rest[1:]
		} else {
			name, rest = after[:length], after[length:]
		}
	}
	if !strings.HasSuffix(strings.TrimRight(symbol, digits+"_E"), strings.TrimRight(name, digits+"_E")) {
		return symbol // a template's arguments, say, follow the name
	}
	return name
}

// At returns the variable that holds an address.
func (v Variables) At(address uint64) (Variable, bool) {
	i := sort.Search(len(v), func(i int) bool { return v[i].Address > address }) - 1
	if i < 0 || address-v[i].Address >= v[i].Size {
		return Variable{}, false
	}
	return v[i], true
}

// NameVariables rewrites each memory.Address in a text that a variable covers. The globals start at base.
func NameVariables(text string, base uintptr, variables func() Variables) string {
	address := regexp.MustCompile(`offset (0x[0-9a-f]+) of the ` + memory.Globals.String())
	return address.ReplaceAllStringFunc(text, func(match string) string {
		offset, _ := strconv.ParseUint(address.FindStringSubmatch(match)[1], 0, 64)
		switch v, known := variables().At(uint64(base) + offset); {
		case !known:
			return match
		case v.Address == uint64(base)+offset:
			return "&" + v.Name
		default:
			return fmt.Sprintf("byte %d of %s", uint64(base)+offset-v.Address, v.Name)
		}
	})
}
