package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"unicode/utf16"
)

// hostSlots is a host and the number of PEs that it is meant to take.
type hostSlots struct {
	name  string // as typed, perhaps with user@: the aliases in ssh's configuration depend on letter case
	slots int    // with none, the host is not used
	most  int    // PEs that it may take; 0 if there is no limit
}

const maxHostfile = 16 << 20

func readHostfile(path string) ([]hostSlots, error) {
	text, err := readBounded(path)
	if err != nil {
		return nil, err
	}
	return parseHostfile(text)
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxHostfile+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(text) > maxHostfile {
		return nil, errors.New("a hostfile has at most 16 MiB")
	}
	return text, nil
}

// parseHostfile reads one host a line, as "name slots=4" (Open MPI), "name:4" (MPICH) or "name", which is one slot.
func parseHostfile(content []byte) ([]hostSlots, error) {
	return parseHosts(linesOf(content), "line")
}

func linesOf(content []byte) []string {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(decode(content))
	return strings.Split(text, "\n")
}

// parseHostList reads "a:4,node[01-03,07]:4".
func parseHostList(list string) ([]hostSlots, error) {
	return parseHosts(splitOutsideBrackets(list), "entry")
}

// decode accepts the UTF-16 that Windows tools write.
func decode(content []byte) string {
	var order binary.ByteOrder = binary.LittleEndian
	if bytes.HasPrefix(content, []byte{0xfe, 0xff}) {
		order = binary.BigEndian
	} else if !bytes.HasPrefix(content, []byte{0xff, 0xfe}) {
		return string(content)
	}
	units := make([]uint16, len(content)/2)
	for i := range units {
		units[i] = order.Uint16(content[2*i:])
	}
	return string(utf16.Decode(units))
}

func parseHosts(entries []string, unit string) (hosts []hostSlots, err error) {
	spaced := regexp.MustCompile(` ?([=:]) ?`)
	// A name never starts with a dash, which ssh would take for an option.
	name := regexp.MustCompile(`^(\w[\w.-]*@)?[\w:][\w.:%-]*$`)
	for i, entry := range entries {
		entry, _, _ = strings.Cut(entry, "#")
		words := strings.Fields(spaced.ReplaceAllString(strings.Join(strings.Fields(entry), " "), "$1"))
		if len(words) == 0 {
			continue
		}
		h, err := parseHost(words)
		var names []string
		if err == nil {
			names, err = expandRanges(h.name, maxHosts-len(hosts))
		}
		if err == nil && !name.MatchString(names[0]) { // the others differ in digits only
			err = fmt.Errorf("%.60q is not a host name", h.name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %d: %w", unit, i+1, err)
		}
		for _, h.name = range names {
			hosts = append(hosts, h)
		}
	}
	if hosts == nil {
		return nil, errors.New("this names no host")
	}
	return hosts, nil
}

func parseHost(words []string) (h hostSlots, err error) {
	slots, most, user := "", "", ""
	h.name = words[0]
	if at := strings.IndexByte(h.name, '@'); at > 0 {
		user, h.name = h.name[:at+1], h.name[at+1:]
	}
	if inner, rest, closed := strings.Cut(h.name, "]"); closed && strings.HasPrefix(inner, "[") && !isRange(inner[1:]) {
		h.name, slots = inner[1:], strings.TrimPrefix(rest, ":")
	} else if _, err := netip.ParseAddr(h.name); err != nil {
		var counted bool
		if h.name, slots, counted = strings.Cut(h.name, ":"); counted && slots == "" {
			return h, errors.New("a number of slots must follow the colon")
		}
	}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		if value == "" {
			key = ""
		}
		switch strings.ToLower(key) {
		case "slots", "slot", "cpu", "count":
			if slots != "" {
				return h, errors.New("the slots are given twice")
			}
			slots = value
		case "max_slots", "max-slots", "slots_max", "slots-max":
			most = value
		case "user", "username":
			user = value + "@"
		case "ifhn", "binding": // MPICH's, for choices that are made otherwise here
		default:
			return h, fmt.Errorf("%.60q is not understood. Write one host a line, as name, name:4 or name slots=4", word)
		}
	}
	h.name, slots = user+h.name, cmp.Or(slots, most, "1")
	if h.slots, err = parseAtLeast(0, slots); err != nil {
		return h, fmt.Errorf("%.60q slots: %w", slots, err)
	}
	if most == "" {
		return h, nil
	}
	if h.most, err = parseAtLeast(h.slots, most); err != nil {
		return h, fmt.Errorf("max_slots=%.60q with %d slots: %w", most, h.slots, err)
	}
	return h, nil
}
