package bootstrap

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
)

// mark names one place in one job. The process that takes the place holds an empty memory file of that name. A child
// inherits the launcher's variables, and learns from the mark on its ancestor that they are not meant for it.
type mark string

func markOf(env config.Environment) mark {
	sum := fnv.New64a()
	for _, name := range []string{
		control.ChannelVariable, "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMIX_NAMESPACE", "PMIX_RANK",
		"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
	} {
		fmt.Fprintf(sum, "%s=%s\x00", name, env[name])
	}
	return mark(fmt.Sprintf("shmem-pe-%x", sum.Sum64()))
}

func (m mark) onAncestor() bool {
	for pid := os.Getppid(); pid > 0; pid = parentOf(pid) {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == "/memfd:"+string(m)+" (deleted)" {
				return true
			}
		}
	}
	return false
}

// parentOf returns 0 where there is no parent to be seen.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var state string
	_, _ = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
	return parent
}

// wear holds the mark until the function that it returns is called.
func (m mark) wear() (remove func()) {
	file, err := unix.MemfdCreate(string(m), unix.MFD_CLOEXEC)
	if err != nil {
		return func() {} // a child then fails to join, with a message
	}
	return func() { _ = unix.Close(file) }
}
