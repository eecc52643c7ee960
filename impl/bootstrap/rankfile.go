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

// rankFile names one rank of one job. The process that takes the rank holds an empty memory file of that name. A child
// inherits the launcher's variables, and learns from its ancestor's file that they are not meant for it.
type rankFile string

func rankFileOf(env config.Environment) rankFile {
	sum := fnv.New64a()
	for _, name := range []string{
		control.SocketVariable, "PMI_FD", "PMI_RANK", "PMI_SIZE", "PMIX_NAMESPACE", "PMIX_RANK",
		"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT",
	} {
		fmt.Fprintf(sum, "%s=%s\x00", name, env[name])
	}
	return rankFile(fmt.Sprintf("shmem-pe-%x", sum.Sum64()))
}

func (f rankFile) heldByAncestor() bool {
	for pid := os.Getppid(); pid > 0; pid = parentOf(pid) {
		descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); target == "/memfd:"+string(f)+" (deleted)" {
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

// hold keeps the file open until the function that it returns is called.
func (f rankFile) hold() (remove func()) {
	file, err := unix.MemfdCreate(string(f), unix.MFD_CLOEXEC)
	if err != nil {
		return func() {} // a child then fails to join, with a message
	}
	return func() { _ = unix.Close(file) }
}
