package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKeyNames(t *testing.T) {
	for settings, name := range map[string]string{
		"host a\nhostname a.example\nport 22\n":           "a.example",
		"hostname a.example\nport 2222\n":                 "[a.example]:2222",
		"hostname a.example\nport 2222\nhostkeyalias b\n": "b",
		"": "",
	} {
		assert.Equal(t, name, keyNameIn(settings))
	}
}
