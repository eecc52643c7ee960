// Package config declares each setting once, as a tagged field. Parsing, the SHMEM_INFO listing and the reference
// page all come from those fields.
//
// Tags: env is the variable's name; default is parsed like a user's value; choices lists a string's legal values;
// range holds a number's least value and perhaps its greatest; twin is an older name that loses to env;
// help is one or two sentences for the manual.
package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Settings holds every setting, by topic.
type Settings struct {
	Core      `topic:"Memory, output and collectives"`
	Launch    `topic:"Start-up"`
	Network   `topic:"Network"`
	Diagnosis `topic:"Debugging and profiling"`
	Device    `topic:"Accelerators"`
}

// Environment is a snapshot of a process's variables. Go's own copy misses what C code sets after start-up.
type Environment map[string]string

// NewEnvironment reads NAME=value entries. As with getenv, the first entry for a name counts.
func NewEnvironment(entries []string) Environment {
	env := make(Environment, len(entries))
	for _, entry := range slices.Backward(entries) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// Setting describes one setting.
type Setting struct {
	Topic, Name, Twin, Default, Help string
	Choices, Range                   []string
	field                            reflect.Value
}

// Value is the setting's present value.
func (s Setting) Value() string { return fmt.Sprint(s.field.Interface()) }

// List describes the settings in the order of their declaration.
func (s *Settings) List() []Setting {
	var list []Setting
	for topic, group := range reflect.ValueOf(s).Elem().Fields() {
		for declared, field := range group.Fields() {
			tag := declared.Tag.Get
			list = append(list, Setting{
				Topic: topic.Tag.Get("topic"), Name: tag("env"), Twin: tag("twin"), Default: tag("default"),
				Help: tag("help"), Choices: strings.Fields(tag("choices")), Range: strings.Fields(tag("range")), field: field,
			})
		}
	}
	return list
}

// Load parses the settings. Space around a value is ignored, and an empty value means the default. The error is
// that of the first bad value, and the other settings are valid even then.
func Load(env Environment) (settings Settings, first error) {
	for _, setting := range settings.List() {
		name := setting.Name
		text, present := env[name]
		if !present && setting.Twin != "" {
			name = setting.Twin
			text, present = env[name]
		}
		if err := setting.parse(strings.TrimSpace(text), present); err != nil && first == nil {
			first = fmt.Errorf("%s=%q: %w", name, text, err)
		}
	}
	return settings, first
}

// Defaults returns the settings of an empty environment.
func Defaults() Settings {
	settings, err := Load(nil)
	if err != nil {
		panic(err) // a default in a tag is wrong
	}
	return settings
}

// Unknown returns a warning for each SHMEM_ variable that is no setting, with the likely spelling.
func Unknown(env Environment) []string {
	var known, warnings []string
	for _, setting := range new(Settings).List() {
		known = append(known, setting.Name)
	}
	for name := range env {
		upper := strings.ToUpper(name)
		if !strings.HasPrefix(upper, "SHMEM_") || slices.Contains(known, name) || namesInstallation(upper) {
			continue
		}
		warning := name + " is not a setting of this library and is ignored."
		if guess := closest(upper, known); guess != "" {
			warning += " Did you mean " + guess + "?"
		}
		warnings = append(warnings, warning)
	}
	slices.Sort(warnings)
	return warnings
}

// namesInstallation recognises what module files and build systems export to locate a library.
func namesInstallation(name string) bool {
	return slices.ContainsFunc([]string{"_HOME", "_HOME_PATH", "_ROOT", "_DIR", "_PREFIX"}, func(suffix string) bool {
		return name == "SHMEM"+suffix
	})
}

// closest returns the known name that differs from name only in a short stretch, if there is one.
func closest(name string, known []string) string {
	best, bestGap := "", max(4, len(name)/4)
	for _, candidate := range known {
		a, b := name, candidate
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		if gap := max(len(a), len(b)); gap < bestGap {
			best, bestGap = candidate, gap
		}
	}
	return best
}
