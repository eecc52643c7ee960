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
		return j.Summary(), err
	}
	return fmt.Sprintf("%s  Page: %s\n  Timeline for Perfetto: %s\n", j.Summary(), page, timeline), nil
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

// Open reads the profile.json that this or an earlier release wrote, given the file or its folder. Each version has
// only added fields, so none needs converting.
func Open(path string) (*Job, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "profile.json")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the profile: %w. Name the folder that was given to shmemrun --profile", err)
	}
	var j Job
	err = json.Unmarshal(text, &j)
	switch {
	case j.Version > Version:
		return nil, fmt.Errorf("%q has format %d, and this release reads up to %d. Use a later one", path, j.Version, Version)
	case err == nil && (j.Version < 1 || len(j.PEs) == 0):
		err = errors.New("it has no version or no PEs")
	}
	if err != nil {
		return nil, fmt.Errorf("%q is no profile: %w. Name the folder that was given to shmemrun --profile", path, err)
	}
	return &j, nil
}
