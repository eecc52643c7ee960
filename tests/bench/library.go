package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed programs
var sources embed.FS

// library is an installation to time: ours, or an Open MPI.
type library struct {
	name, prefix string
	peer         bool
	folder       string // holds the sources, and what is built from them
}

// findLibraries returns ours, then the peers.
func findLibraries(ctx context.Context, o options, scratch string) ([]library, error) {
	libraries := []library{{name: "goshmem", prefix: o.prefix}}
	for _, prefix := range o.peers {
		banner, err := execute(ctx, os.Environ(), filepath.Join(prefix, "bin", "oshmem_info"), "--version")
		if err != nil {
			return nil, fmt.Errorf("--peer %s is no Open MPI with OpenSHMEM: %w", prefix, err)
		}
		line, _, _ := strings.Cut(banner, "\n")
		_, version, _ := strings.Cut(line, " v")
		libraries = append(libraries, library{name: "Open MPI " + version, prefix: prefix, peer: true})
	}
	for i := range libraries {
		libraries[i].folder = filepath.Join(scratch, strconv.Itoa(i))
		if err := os.CopyFS(libraries[i].folder, sources); err != nil {
			return nil, err
		}
	}
	return libraries, nil
}

// environment keeps the user's settings, so that their effect can be measured, and all traffic on loopback.
func (l library) environment(p part, m mode) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "SHMEM_TRANSPORT=") })
	env = append(env, "UCX_TLS="+m.tls, "UCX_NET_DEVICES=lo")
	if l.peer {
		return slices.Concat(env, p.peerEnv, []string{
			"OSHMEM_CC=gcc", "OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
			"OMPI_MCA_btl=" + m.btl, "OMPI_MCA_btl_tcp_if_include=lo", "OMPI_MCA_oob_tcp_if_include=lo",
			"OMPI_MCA_memory=^patcher", // Debian's 4.1 crashes in shmem_finalize with it
		})
	}
	if m.transport != "" {
		env = append(env, "SHMEM_TRANSPORT="+m.transport)
	}
	return env
}

func (l library) program(p part) string { return filepath.Join(l.folder, p.program) }

func (l library) build(ctx context.Context, p part, m mode) error {
	if _, err := os.Stat(l.program(p)); err == nil {
		return nil
	}
	source := filepath.Join(l.folder, "programs", p.program+".c")
	command := []string{filepath.Join(l.prefix, "bin", "oshcc"), "-O2", "-pthread", "-Wno-deprecated-declarations", source, "-o", l.program(p)}
	if l.peer {
		command = append(command, p.peerFlags...)
	}
	_, err := execute(ctx, l.environment(p, m), command...)
	return err
}

// launch runs the part's program as a job, and returns its output.
func (l library) launch(ctx context.Context, p part, m mode, arguments ...string) (string, error) {
	command := append([]string{filepath.Join(l.prefix, "bin", "oshrun"), "-np", strconv.Itoa(m.pes)}, p.launch...)
	if l.peer && m.pes > 2 {
		command = append(command, "--oversubscribe", "--mca", "mpi_yield_when_idle", "1")
	}
	return execute(ctx, l.environment(p, m), slices.Concat(command, []string{l.program(p)}, arguments)...)
}

func execute(ctx context.Context, env []string, command ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, &stderr, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // lets a launcher end its PEs
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w%s", command[0], err, strings.TrimRight("\n"+stderr.String(), "\n"))
	}
	return string(output), nil
}
