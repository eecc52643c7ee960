package profile

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"
)

// RecordLimit bounds the JSON of one PE's record in a job of some size.
func RecordLimit(size int) uint64 { return 1<<20 + 128*mostSlices + 512*uint64(size) }

// Prepare makes the folder, so that a bad one is refused before the run, and returns a path that survives chdir.
func Prepare(folder string) (string, error) {
	path, err := filepath.Abs(folder)
	if err == nil {
		err = cmp.Or(os.MkdirAll(path, 0o777), unix.Access(path, unix.W_OK|unix.X_OK))
	}
	if err != nil {
		return "", fmt.Errorf("cannot write a profile to %q: %w. Give --profile or SHMEM_PROFILE a folder that you can write to", folder, err)
	}
	return path, nil
}

// Write turns a job's records, by PE, into the files in a folder, and returns a summary.
func Write(folder string, command []string, records []Record) (string, error) {
	j := &Job{Version: Version, Command: command, PEs: records}
	j.Bottlenecks = j.bottlenecks()
	page, timeline := filepath.Join(folder, "profile.html"), filepath.Join(folder, "timeline.json")
	err := cmp.Or(os.MkdirAll(folder, 0o777), writeFile(page, j.writePage), writeFile(timeline, j.writeTimeline),
		writeFile(filepath.Join(folder, "profile.json"), j.writeData))
	if err != nil {
		return j.summary(), err
	}
	return fmt.Sprintf("%s  Page: %s\n  Timeline for Perfetto: %s\n", j.summary(), page, timeline), nil
}

// writeFile replaces a file in one step, so that a full disk leaves no half of one.
func writeFile(path string, write func(io.Writer) error) error {
	partial := fmt.Sprintf("%s.%d", path, os.Getpid())
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	if err = cmp.Or(write(buffer), buffer.Flush(), file.Close()); err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return nil
}

func (j Job) writeData(w io.Writer) error {
	j.PEs = append([]Record(nil), j.PEs...)
	for i := range j.PEs {
		j.PEs[i].Tracks = nil
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(j)
}

func (j *Job) summary() string {
	var text strings.Builder
	whole := j.duration()
	fmt.Fprintf(&text, "shmem: profile of a job of %d: %s, of which %s in application code and %s waiting for other PEs.\n", len(j.PEs),
		showTime(whole), showShare(j.mean((*Record).application), whole), showShare(j.mean((*Record).waiting), whole))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	routines := j.routines()
	for _, r := range routines[:min(len(routines), 5)] {
		fmt.Fprintf(table, "  %s\t%s\t%s calls\n", r.Name, showShare(r.Time/time.Duration(len(j.PEs)), whole), showCount(r.Calls))
	}
	_ = table.Flush()
	for _, b := range j.Bottlenecks {
		fmt.Fprintf(&text, "  Likely bottleneck: %s. %s\n    %s\n", b.Name, b.Evidence, b.Remedy)
	}
	if len(j.Bottlenecks) == 0 {
		text.WriteString("  No bottleneck stands out.\n")
	}
	if note := j.starvation(); note != "" {
		fmt.Fprintf(&text, "  %s\n", note)
	}
	return text.String()
}

// starvation warns of times that say more about the machine than about the program.
func (j *Job) starvation() string {
	starved := j.mean(func(r *Record) time.Duration { return r.Starved })
	if starved < j.duration()/5 {
		return ""
	}
	return fmt.Sprintf("PEs had no core for %s of the run, which lengthens every wait. For true times, give each PE a core.", showShare(starved, j.duration()))
}
