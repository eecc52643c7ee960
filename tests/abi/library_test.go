package abi_test

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// The headers' facts are those that they add to the system's.
const (
	systemHeaders = "#include <limits.h>\n#include <stddef.h>\n#include <stdint.h>\n"
	ourHeaders    = systemHeaders + "#include <pshmem.h>\n"
	cannHeaders   = ourHeaders + "#include <cann/shmem.h>\n"
)

func gcc(t *testing.T, source string, options ...string) string {
	t.Helper()
	words := append([]string{"gcc", "-std=c11", "-I" + harness.Built(t, "include"), "-x", "c", "-"}, options...)
	return harness.Command{Args: words, Stdin: source}.Run(t).RequireSuccess(t).Stdout
}

// without removes what others has too, and names that end in an underscore, which are private.
func (f facts) without(others facts) facts {
	maps.DeleteFunc(f, func(name, value string) bool { return others[name] == value || strings.HasSuffix(name, "_") })
	return f
}

// describe returns what the compiler says of a source's types, enumerators and variables.
func describe(t *testing.T, source string) (types, variables facts) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "probe.o")
	gcc(t, source, "-g", "-fno-eliminate-unused-debug-types", "-c", "-o", path)
	object, err := elf.Open(path)
	require.NoError(t, err)
	defer object.Close()
	data, err := object.DWARF()
	require.NoError(t, err)
	types, variables = facts{}, facts{}
	for reader := data.Reader(); ; {
		entry, err := reader.Next()
		require.NoError(t, err)
		if entry == nil {
			return types, variables
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		switch entry.Tag {
		case dwarf.TagEnumerator:
			types[name] = fmt.Sprint(entry.Val(dwarf.AttrConstValue))
		case dwarf.TagTypedef, dwarf.TagVariable:
			kind, err := data.Type(entry.Val(dwarf.AttrType).(dwarf.Offset))
			require.NoError(t, err)
			if entry.Tag == dwarf.TagVariable {
				variables[name] = kind.String()
			} else {
				types.addType(name, kind)
			}
		}
	}
}

func (f facts) addType(name string, kind dwarf.Type) {
	f[name] = kind.String()
	if structure, ok := kind.(*dwarf.StructType); ok {
		f[name] = fmt.Sprintf("%s of %d bytes", structure.Kind, structure.Size())
		for _, field := range structure.Field {
			f[name+"."+field.Name] = fmt.Sprintf("%v at %d", field.Type, field.ByteOffset)
		}
	}
}

func TestSymbols(t *testing.T) {
	t.Parallel()
	library, err := elf.Open(harness.Built(t, "lib/libshmem.so"))
	require.NoError(t, err)
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	require.NoError(t, err)

	// The probe does not compile if a symbol is exported that no header declares.
	var probe strings.Builder
	for _, symbol := range symbols {
		if symbol.Section != elf.SHN_UNDEF {
			fmt.Fprintf(&probe, "__typeof__(%s) *probe_%[1]s;\n", symbol.Name)
		}
	}
	_, pointers := describe(t, ourHeaders+probe.String())
	present := facts{}
	for name, kind := range pointers {
		name = strings.TrimPrefix(name, "probe_")
		present[name] = strings.TrimPrefix(kind, "*")
	}
	for name, kind := range maps.Clone(present) {
		if present["p"+name] == kind { // a profiling name shares its routine's line
			present[name] += ", also with p in front"
			delete(present, "p"+name)
		}
	}
	soname, err := library.DynString(elf.DT_SONAME)
	require.NoError(t, err)
	present["SONAME"] = strings.Join(soname, " ")
	requireRecorded(t, "symbols.txt", present)
}

func TestTypesAndEnumerators(t *testing.T) {
	t.Parallel()
	ours, _ := describe(t, ourHeaders)
	system, _ := describe(t, systemHeaders)
	requireRecorded(t, "types.txt", ours.without(system))
}

// macros returns each macro's full expansion.
func macros(t *testing.T, headers string) facts {
	t.Helper()
	found, probe := facts{}, headers
	for _, match := range regexp.MustCompile(`(?m)^#define (\w+)([ (])`).FindAllStringSubmatch(gcc(t, headers, "-E", "-dM"), -1) {
		if found[match[1]] = "takes arguments"; match[2] == " " {
			probe += fmt.Sprintf("@%q %[1]s\n", match[1])
		}
	}
	for _, match := range regexp.MustCompile(`@"(\w+)"([^@]*)`).FindAllStringSubmatch(gcc(t, probe, "-E", "-P"), -1) {
		found[match[1]] = strings.Join(strings.Fields(match[2]), "")
	}
	return found
}

func TestMacros(t *testing.T) {
	t.Parallel()
	all := macros(t, ourHeaders)
	present := maps.Clone(all).without(macros(t, systemHeaders))
	for name, value := range macros(t, cannHeaders).without(all) {
		present["cann/shmem.h: "+name] = value
	}
	for name := range present {
		if strings.HasSuffix(name, "SHMEM_VENDOR_STRING") {
			present[name] = "a string that names the release"
		}
		if strings.HasPrefix(name, "GOSHMEM_") && strings.HasSuffix(name, "_VERSION") {
			present[name] = "a number of the release"
		}
	}
	requireRecorded(t, "macros.txt", present)
}
