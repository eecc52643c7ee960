package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
)

// A program of another OpenSHMEM library knows nothing of shmemrun, and would run as many jobs of one PE. It is looked
// for three times: in the program's file before it starts, in the processes of a PE that has not joined the job, and
// behind the wrappers of a PE that has ended without joining.

// foreignError names a program that is linked to another library.
type foreignError struct {
	program string
	library string // empty if it has no file of its own, or that is not known
}

func (f *foreignError) Error() string {
	library := ""
	if f.library != "" {
		library = " (" + f.library + ")"
	}
	return fmt.Sprintf("%s is linked to another OpenSHMEM library%s, whose PEs shmemrun cannot join into one job. "+
		"Build it with the shmemcc that came with this shmemrun, or use that library's launcher", f.program, library)
}

// reportForeign ends the job. One of a single PE is what the user asked for, and goes on.
func (h *localHost) reportForeign(rank int, f *foreignError) {
	h.foreignReport.Do(func() {
		if h.Size > 1 || h.isNewcomer(rank) {
			h.fault(rank, statusNotExecutable, "%v", f)
			return
		}
		h.emit(control.Message{Kind: kindNote, Rank: h.first(), Data: []byte("shmemrun: " + f.Error())})
	})
}

// foreignByFile leaves doubtful cases to the later checks. A preloaded library takes the place of the linked one.
func (e *executable) foreignByFile() *foreignError {
	l := e.linkage
	if l.needsOurs == "" && e.env["LD_PRELOAD"] == "" && (l.defines || l.imports && l.needs != "") {
		return &foreignError{e.path, l.needs}
	}
	return nil
}

// foreignByCommand is for a program whose PE has ended without joining.
func (e *executable) foreignByCommand() *foreignError {
	if strings.Contains(e.env["LD_PRELOAD"], ourFile) {
		return nil
	}
	if library := e.namesake(); library != "" {
		return &foreignError{e.path, library}
	}
	for _, path := range programsBehind(e) {
		if l := readLinkage(path, true); l.needsOurs == "" && (l.defines || l.imports || l.stripped) {
			return &foreignError{path, l.needs}
		}
	}
	return nil
}

// namesake returns the path of another library that the loader finds under this one's name, or nothing.
func (e *executable) namesake() string {
	l := e.linkage
	program, err := filepath.EvalSymlinks(e.path)
	if err != nil || l.needsOurs == "" || !l.imports {
		return ""
	}
	if len(l.runpath) > 0 {
		l.rpath = nil
	}
	program, _ = filepath.Abs(program)
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(program), "${ORIGIN}", filepath.Dir(program))
	for _, list := range slices.Concat(l.rpath, []string{e.env["LD_LIBRARY_PATH"]}, l.runpath) {
		for _, folder := range filepath.SplitList(origin.Replace(list)) {
			if !filepath.IsAbs(folder) {
				folder = filepath.Join(e.Folder, folder)
			}
			path := filepath.Join(folder, l.needsOurs)
			if library := readLinkage(path, false); library.isOurs {
				return ""
			} else if library.defines {
				return path
			}
		}
	}
	return ""
}

// watchLibraries looks at one PE after another, ever more rarely, until all have joined or ended.
func (h *localHost) watchLibraries(pes []*process) {
	const (
		shortest = 20 * time.Millisecond
		longest  = time.Second
	)
	known := linkages{}
	for began, turn := time.Now(), 0; ; turn++ {
		time.Sleep(min(max(time.Since(began)/50, shortest), longest))
		pes = slices.DeleteFunc(pes, func(pe *process) bool { return pe.joined.Load() || pe.reaped.Load() })
		if len(pes) == 0 {
			return
		}
		pe := pes[turn%len(pes)]
		for _, pid := range known.suspects(pe.pid) {
			if known.foreignIn(pid) == nil {
				continue
			}
			time.Sleep(shortest) // the loader may not have come to this library yet
			if f := known.foreignIn(pid); f != nil {
				h.reportForeign(pe.rank, f)
				return
			}
		}
	}
}

// suspects lists the processes of a PE to look at. A program that needs this library is no wrapper, which spares the search
// through all of the machine's processes while its PEs are starting.
func (known linkages) suspects(leader int) []int {
	folder := fmt.Sprint("/proc/", leader)
	if program, err := os.Readlink(folder + "/exe"); err == nil && known.of(folder+"/root", program, true).needsOurs != "" {
		return []int{leader}
	}
	return processGroup(leader)
}

func processGroup(leader int) (pids []int) {
	folder, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		if group, _ := unix.Getpgid(pid); group == leader {
			pids = append(pids, pid)
		}
	}
	return pids
}

// linkages remembers files by their paths.
type linkages map[string]linkage

// of reads a file as a process sees it, which may be in a container.
func (known linkages) of(root, path string, isProgram bool) linkage {
	if l, found := known[path]; found {
		return l
	}
	l := readLinkage(root+path, isProgram)
	if _, err := os.Stat(root); err == nil { // or else the process has just ended, and nothing was read
		known[path] = l
	}
	return l
}

// foreignIn requires a caller too, since some sites' compilers link an OpenSHMEM library into every program.
func (known linkages) foreignIn(pid int) *foreignError {
	folder := fmt.Sprint("/proc/", pid)
	program, _ := os.Readlink(folder + "/exe")
	maps, _ := os.ReadFile(folder + "/maps")
	var defined, called bool
	var library string
	for line := range strings.Lines(string(maps)) {
		start := strings.IndexByte(line, '/')
		if start < 0 || !strings.Contains(line[:start], " r-xp ") {
			continue
		}
		path := strings.TrimSpace(line[start:])
		l := known.of(folder+"/root", path, path == program)
		if l.isOurs {
			return nil
		}
		if l.defines && path != program {
			library = cmp.Or(library, filepath.Base(path))
		}
		defined = defined || l.defines
		called = called || l.imports || l.defines && path == program
	}
	if defined && called {
		return &foreignError{program, library}
	}
	return nil
}
