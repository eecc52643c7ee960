package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// usedFlag is an option as it was typed.
type usedFlag struct {
	*flagSpec
	spelling string
	values   []string
}

func (u usedFlag) String() string {
	if len(u.values) == 0 {
		return u.spelling
	}
	return fmt.Sprintf("%s %.200q", u.spelling, strings.Join(u.values, " "))
}

var errUnknownFlag = errors.New("there is no such option. See shmemrun --help")

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

// nextFlag takes one option from words. It may have one dash or two, and its first value may follow an equals sign.
func nextFlag(words []string) (used usedFlag, rest []string, err error) {
	spelling, value, attached := strings.Cut(words[0], "=")
	used = usedFlag{flagSpec: findFlag(spelling), spelling: spelling}
	rest = words[1:]
	if _, notNumber := parseCount(words[0][2:]); used.flagSpec == nil && notNumber == nil { // aprun's -n4
		if short := findFlag(words[0][:2]); short != nil && short.values == oneValue {
			used = usedFlag{flagSpec: short, spelling: words[0][:2]}
			value, attached = words[0][2:], true
		}
	}
	if used.flagSpec == nil {
		return used, rest, errUnknownFlag
	}
	if attached {
		used.values = []string{value}
	}
	for !used.flagSpec.values.satisfied(used.values) {
		if len(rest) == 0 {
			return used, nil, used.flagSpec.values.missing(used.values)
		}
		used.values = append(used.values, rest[0])
		rest = rest[1:]
	}
	return used, rest, nil
}

// splitCommand cuts words at the colon that begins the next program, if there is one.
func splitCommand(words []string) (command, next []string) {
	for i := 1; i < len(words); i++ {
		if words[i] == ":" && beginsProgram(words[i+1:]) {
			return words[:i], words[i+1:]
		}
	}
	return words, nil
}

// beginsProgram says whether the words after a colon describe a program. They must give its PEs or its hosts, since a
// colon is also an ordinary argument, as in "cut -d : -f 1".
func beginsProgram(words []string) bool {
	if len(words) > 0 && slices.Contains([]string{"-np", "--np", "-n"}, words[0]) {
		return true
	}
	flags, command := skimFlags(words)
	if len(command) == 0 {
		return false
	}
	return slices.ContainsFunc(flags, func(used usedFlag) bool {
		// Many programs have a -c or an -H of their own.
		if slices.Contains([]string{"-c", "-H"}, used.spelling) && !isProgram(command[0]) {
			return false
		}
		switch used.name() {
		case "np", "N", "ppn":
			_, err := parseCount(used.values[0])
			return err == nil
		case "host", "hostfile":
			return used.spelling != "-f"
		}
		return false
	})
}

func isProgram(name string) bool {
	_, _, err := findProgram(name, os.Getenv("PATH"), "")
	return err == nil
}

// skimFlags returns the known options at the start of words without acting on them, and what follows the options.
func skimFlags(words []string) (flags []usedFlag, rest []string) {
	for len(words) > 0 && isFlag(words[0]) {
		used, after, err := nextFlag(words)
		if err == nil {
			flags = append(flags, used)
		}
		// Nothing says whether an unknown or a refused option has a value, but a word between two options is likely one.
		if (err != nil || used.refused) && len(after) > 1 && !isFlag(after[0]) && isFlag(after[1]) {
			after = after[1:]
		}
		words = after
	}
	return flags, words
}

// programAfterColon returns an executable that a command names after a colon of its own, or nothing.
func programAfterColon(command []string) string {
	for i, word := range command {
		if word != ":" {
			continue
		}
		if _, rest := skimFlags(command[i+1:]); len(rest) > 0 && isProgram(rest[0]) {
			return rest[0]
		}
	}
	return ""
}
