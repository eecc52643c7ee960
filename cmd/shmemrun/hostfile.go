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
	slots int
}

const maxHostfile = 16 << 20

func readHostfile(path string) ([]hostSlots, error) {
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
	return parseHostfile(text)
}

// parseHostfile reads one host a line, as "name slots=4" (Open MPI), "name:4" (MPICH) or "name", which is one slot.
func parseHostfile(content []byte) ([]hostSlots, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(decode(content))
	return parseHosts(strings.Split(text, "\n"), "line")
}

// parseHostList reads "a:4,b:4".
func parseHostList(list string) ([]hostSlots, error) {
	return parseHosts(strings.Split(list, ","), "entry")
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
		if err == nil && !name.MatchString(h.name) {
			err = fmt.Errorf("%.60q is not a host name", h.name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s %d: %w", unit, i+1, err)
		}
		hosts = append(hosts, h)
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
	if inner, rest, closed := strings.Cut(h.name, "]"); closed && strings.HasPrefix(inner, "[") {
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
		case "max_slots", "max-slots":
			most = value
		case "user", "username":
			user = value + "@"
		case "ifhn", "binding": // MPICH's, for choices that are made otherwise here
		default:
			return h, fmt.Errorf("%.60q is not understood. Write one host a line, as name, name:4 or name slots=4", word)
		}
	}
	h.name, slots = user+h.name, cmp.Or(slots, most, "1")
	if h.slots, err = parseCount(slots); err != nil {
		return h, fmt.Errorf("%.60q slots: %w", slots, err)
	}
	return h, nil
}

// distribute gives each host a block of PEs. Hosts fill in order, and PEs beyond the slots go round again. Entries for
// the same host merge, and hosts that get nothing drop out.
func distribute(hosts []hostSlots, size int) (blocks []hostSlots) {
	index := map[string]int{}
	for i := 0; size > 0; i++ {
		h := hosts[i%len(hosts)]
		key := strings.ToLower(h.name)
		if _, known := index[key]; !known {
			index[key] = len(blocks)
			blocks = append(blocks, hostSlots{name: h.name})
		}
		taken := min(h.slots, size)
		blocks[index[key]].slots += taken
		size -= taken
	}
	return blocks
}
