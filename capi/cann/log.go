package cann

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"goshmem/impl/config"
	"goshmem/impl/system"
)

// Level is a message's weight.
type Level int

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
	Fatal
)

var levelNames = []string{"DEBUG", "INFO", "WARN", "ERROR", "FATAL"}

// Log carries the messages of CANN's routines.
type Log struct {
	// Settings returns the present ones, since a program may change them between calls.
	Settings       func() config.Device
	Stdout, Stderr io.Writer

	mutex   sync.Mutex
	level   *Level
	handler func(Level, string)
}

// SetLevel hides the messages below a level, unless SHMEM_LOG_LEVEL names one.
func (l *Log) SetLevel(level Level) error {
	if l.Settings().LogLevel != "" {
		return nil
	}
	if level < Debug || level > Fatal {
		return InvalidValue.Errorf("%d is not a log level. Use 0 (debug) to 4 (fatal)", level)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.level = &level
	return nil
}

// SetHandler sends the messages to the program, or no longer if handler is nil. Until a level is chosen it gets all.
func (l *Log) SetHandler(handler func(Level, string)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.handler = handler
}

// Print passes on a message that weighs enough.
func (l *Log) Print(level Level, message string) { l.print(level, message, l.Stdout, l.Stderr) }

// Record is Print for a message that reaches the job's output by another way, so that only this process's own handler
// or file lacks it.
func (l *Log) Record(level Level, message string) { l.print(level, message, io.Discard, io.Discard) }

// RecordLast is Record for the message that ends the job, which no handler may hold up for long.
func (l *Log) RecordLast(message string) {
	system.Within(time.Second, func() { l.Record(Fatal, message) })
}

func (l *Log) print(level Level, message string, stdout, stderr io.Writer) {
	l.mutex.Lock()
	chosen, handler := l.level, l.handler
	l.mutex.Unlock()
	settings, least := l.Settings(), Warn
	switch named := slices.Index(levelNames, settings.LogLevel); {
	case named >= 0:
		least = Level(named)
	case chosen != nil:
		least = *chosen
	case handler != nil:
		least = Debug
	}
	switch {
	case level < least:
	case handler != nil:
		handler(level, message)
	case settings.LogFolder != "" && !settings.LogToStdout:
		if err := appendToFile(settings.LogFolder, levelNames[level]+" "+message); err != nil {
			fmt.Fprintf(stderr, "%s (SHMEM_LOG_PATH cannot take this: %v.)\n", message, err)
		}
	case settings.LogToStdout:
		fmt.Fprintln(stdout, message)
	default:
		fmt.Fprintln(stderr, message)
	}
}

// appendToFile keeps no descriptor, since messages are few.
func appendToFile(folder, line string) error {
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(folder, fmt.Sprintf("aclshmem_%d.log", os.Getpid())), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = fmt.Fprintln(file, line)
	return err
}
