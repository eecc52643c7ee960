package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHostfileSpellings(t *testing.T) {
	for _, text := range []string{
		"a:4\nb\n",
		"a slots=4\nb slots=1",
		"\ufeff# ours\r\n\r\n  a\tSlots = 4 # fast\r\nb\r\n",
		"a cpu=4\rb ifhn=eth0\r",
		"\xff\xfea\x00:\x004\x00\r\x00\n\x00b\x00",
	} {
		hosts, err := parseHostfile([]byte(text))
		require.NoError(t, err, "%q", text)
		assert.Equal(t, []hostSlots{{"a", 4, 0}, {"b", 1, 0}}, hosts, "%q", text)
	}
	hosts, err := parseHostList("Me@A:2, [fd00::1]:3,fd00::2,c user=you,")
	require.NoError(t, err)
	assert.Equal(t, []hostSlots{{"Me@A", 2, 0}, {"fd00::1", 3, 0}, {"fd00::2", 1, 0}, {"you@c", 1, 0}}, hosts)
	hosts, err = parseHostfile([]byte("a slots=0\nb max_slots=4\nc slots=2 Max-Slots = 8"))
	require.NoError(t, err)
	assert.Equal(t, []hostSlots{{"a", 0, 0}, {"b", 4, 4}, {"c", 2, 8}}, hosts)
}

func TestHostRanges(t *testing.T) {
	for list, expected := range map[string]string{
		"node[01-03]":       "node01 node02 node03",
		"n[8-10,012],m":     "n8 n9 n10 n012 m",
		"me@r[1-2]n[0-1].x": "me@r1n0.x me@r1n1.x me@r2n0.x me@r2n1.x",
		"n[099-100]:2":      "n099 n100",
		"10.0.0.[1-2]":      "10.0.0.1 10.0.0.2",
	} {
		hosts, err := parseHostList(list)
		require.NoError(t, err, list)
		assert.Equal(t, strings.Fields(expected), mapSlice(hosts, func(h hostSlots) string { return h.name }))
	}
}

func TestBadHostfiles(t *testing.T) {
	for text, message := range map[string]string{
		"# nothing":                    "names no host",
		"a\nb:-1":                      `line 2: "-1" slots`,
		"a slots=4 max_slots=2":        "max_slots",
		"n[1-":                         "lacks a ]",
		"n[4-1]":                       "rising",
		"n[a-c]":                       "not a range",
		"n[]":                          "not a range",
		"n[1-99999999999]":             "at most",
		"n[0-99999999999999999999999]": "not a range",
		"n[1-9999]m[1-9999]":           "at most",
		"a:":                           "must follow",
		"a:2 slots=2":                  "twice",
		"a b":                          "one host a line",
		"a;reboot":                     "not a host name",
		"a user=-oX=yz":                "not a host name",
	} {
		_, err := parseHostfile([]byte(text))
		assert.ErrorContains(t, err, message, text)
	}
}

func FuzzHostfile(f *testing.F) {
	f.Add([]byte("me@a slots=4 # x\r\n[::1]:2\nn[08-11,3] max_slots=2\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		hosts, _ := parseHostfile(content)
		for _, h := range hosts {
			assert.True(t, h.slots >= 0 && (h.most == 0 || h.most >= h.slots), "%v", h)
			assert.False(t, h.name[0] == '-' || strings.ContainsAny(h.name, " \t\n'\"$;`\\"), "ssh would misread %q", h.name)
		}
	})
}
