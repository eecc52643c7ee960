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
		"\ufeff# ours\r\n\r\n  a\tSlots = 4 max_slots=8 # fast\r\nb\r\n",
		"a max-slots=4\rb ifhn=eth0\r",
		"\xff\xfea\x00:\x004\x00\r\x00\n\x00b\x00",
	} {
		hosts, err := parseHostfile([]byte(text))
		require.NoError(t, err, "%q", text)
		assert.Equal(t, []hostSlots{{"a", 4}, {"b", 1}}, hosts, "%q", text)
	}
	hosts, err := parseHostList("Me@A:2, [fd00::1]:3,fd00::2,c user=you,")
	require.NoError(t, err)
	assert.Equal(t, []hostSlots{{"Me@A", 2}, {"fd00::1", 3}, {"fd00::2", 1}, {"you@c", 1}}, hosts)
}

func TestBadHostfiles(t *testing.T) {
	for text, message := range map[string]string{
		"# nothing":     "names no host",
		"a\nb:0":        `line 2: "0" slots`,
		"a:":            "must follow",
		"a:2 slots=2":   "twice",
		"a b":           "one host a line",
		"a;reboot":      "not a host name",
		"a user=-oX=yz": "not a host name",
	} {
		_, err := parseHostfile([]byte(text))
		assert.ErrorContains(t, err, message, text)
	}
}

func TestDistribute(t *testing.T) {
	hosts := []hostSlots{{"a", 2}, {"b", 3}, {"A", 1}}
	assert.Equal(t, []hostSlots{{"a", 1}}, distribute(hosts, 1))
	assert.Equal(t, []hostSlots{{"a", 3}, {"b", 3}}, distribute(hosts, 6))
	assert.Equal(t, []hostSlots{{"a", 5}, {"b", 4}}, distribute(hosts, 9))
}

func FuzzHostfile(f *testing.F) {
	f.Add([]byte("me@a slots=4 # x\r\n[::1]:2\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		hosts, _ := parseHostfile(content)
		for _, h := range hosts {
			assert.Positive(t, h.slots)
			assert.False(t, h.name[0] == '-' || strings.ContainsAny(h.name, " \t\n'\"$;`\\"), "ssh would misread %q", h.name)
		}
	})
}
