package ucx

import (
	"slices"
	"strings"
	"sync"

	"goshmem/impl/config"
)

const heldLinesLimit = 16

type logLine struct {
	text    string
	isError bool
}

// heldLog is what UCX has logged while a PE of this process starts. UCX has one log for the process.
var heldLog struct {
	sync.Mutex
	lines    []logLine
	withheld bool // UCX does not print them
}

// HoldLog keeps UCX from printing errors and warnings, of which one failure can cause thousands. The errors of this
// package then quote the first. Release ends that, and returns the lines that nobody has seen.
func HoldLog(settings config.Network) (release func() []string) {
	if _, err := load(settings.UCXLibrary); err != nil {
		return func() []string { return nil } // Open reports it
	}
	heldLog.Lock()
	defer heldLog.Unlock()
	heldLog.withheld = !isSet("LOG_LEVEL") && !isSet("LOG_FILE")
	addLogListeners(1)
	return releaseLog
}

func releaseLog() (unseen []string) {
	heldLog.Lock()
	defer heldLog.Unlock()
	for _, line := range heldLog.lines {
		if heldLog.withheld {
			unseen = append(unseen, line.text)
		}
	}
	if addLogListeners(-1) == 0 {
		heldLog.lines = nil
	}
	return unseen
}

// holdLine reports whether UCX is to drop the line. Any thread may call it.
func holdLine(line logLine) bool {
	heldLog.Lock()
	defer heldLog.Unlock()
	line.text = strings.TrimRight(line.text, ". \n")
	if len(heldLog.lines) < heldLinesLimit && !slices.Contains(heldLog.lines, line) {
		heldLog.lines = append(heldLog.lines, line)
	}
	return heldLog.withheld
}

// firstHeld returns the first line that matches, or nothing.
func firstHeld(matches func(logLine) bool) string {
	heldLog.Lock()
	defer heldLog.Unlock()
	if i := slices.IndexFunc(heldLog.lines, matches); i >= 0 {
		return heldLog.lines[i].text
	}
	return ""
}
