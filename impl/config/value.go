package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Present is a setting that acts when it is set to anything, as the specification's own switches do.
type Present bool

// Size is a number of bytes.
type Size uint64

func (s Size) String() string {
	value, unit := float64(s), 0
	for ; value >= 1024 && unit < 6; unit++ {
		value /= 1024
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + " " +
		[]string{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}[unit]
}

func (s Setting) parse(text string, present bool) (err error) {
	if text == "" {
		text = s.Default
	}
	if field, ok := s.field.Addr().Interface().(*Present); ok {
		*field = Present(present)
		return nil
	}
	if text == "" {
		return nil
	}
	switch field := s.field.Addr().Interface().(type) {
	case *string:
		*field, err = parseChoice(text, s.Choices)
	case *Secret:
		*field = Secret(text)
	case *bool:
		*field, err = parseSwitch(text)
	case *int:
		if *field, err = strconv.Atoi(text); err != nil {
			return errors.New("this is not a whole number. Write digits only, such as 8")
		}
		err = s.checkRange(int64(*field))
	case *Size:
		if *field, err = parseSize(text); err == nil {
			err = s.checkRange(int64(*field))
		}
	case *time.Duration:
		*field, err = ParseSeconds(text)
	default:
		err = fmt.Errorf("no parser for %T", field)
	}
	return err
}

// Limits words the setting's range, if it has one.
func (s Setting) Limits() string {
	if len(s.Range) == 1 {
		return s.Range[0] + " or more"
	}
	return strings.Join(s.Range, " to ")
}

func (s Setting) checkRange(value int64) error {
	for i, text := range s.Range {
		bound, _ := parseSize(text) // which reads plain numbers too
		if i == 0 && value < int64(bound) || i == 1 && value > int64(bound) {
			return fmt.Errorf("this is out of range. Use %s", s.Limits())
		}
	}
	return nil
}

func parseChoice(text string, choices []string) (string, error) {
	if len(choices) == 0 {
		return text, nil
	}
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) }); i >= 0 {
		return choices[i], nil
	}
	return "", fmt.Errorf("no such choice. Use one of %s", strings.Join(choices, ", "))
}

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, errors.New("this is a switch. Use 1 or 0")
}

var sizeSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(?:([kmgt]).*|b|bytes)?$`)
})

// parseSize reads the specification's size syntax: a number that may have a fraction, then optionally k, m, g or t,
// after which any text is ignored. The result is rounded up.
func parseSize(text string) (Size, error) {
	parts := sizeSyntax().FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("this is not a size. Write a number with an optional k, m, g or t, such as 512m or 1.5g")
	}
	value, err := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		value = math.Ldexp(value, 10*(1+strings.Index("kmgt", strings.ToLower(parts[2]))))
	}
	if err != nil || value > 1<<60 {
		return 0, errors.New("this size is beyond any address space. Use a smaller one")
	}
	return Size(math.Ceil(value)), nil
}

var clockSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(\d{1,5})-)?(\d+):([0-5]?\d):([0-5]?\d)$`)
})

// ParseSeconds reads a time as seconds, which may have a fraction, with units as in 500ms, 2m or 2 min, or as batch
// systems write it: [days-]hours:minutes:seconds. They disagree on what 1:30 means, so that is refused.
func ParseSeconds(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	} else if parts := clockSyntax().FindStringSubmatch(text); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		text = fmt.Sprintf("%dh%sh%sm%ss", 24*days, parts[2], parts[3], parts[4])
	} else {
		text = strings.NewReplacer("seconds", "s", "second", "s", "secs", "s", "sec", "s", "minutes", "m", "minute", "m",
			"mins", "m", "min", "m", "hours", "h", "hour", "h", "hrs", "h", "hr", "h").Replace(text)
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("this is not a time. Write seconds, such as 30 or 0.5, a unit, such as 5m, or a clock, such as 00:10:00")
	}
	return duration, nil
}
