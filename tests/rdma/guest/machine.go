package guest

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

//go:embed fetch-kernel.sh
var fetchKernel string

//go:embed init.sh
var initScript []byte

// requirements maps each Debian package to a pattern that one of its files matches.
var requirements = [][2]string{
	{"qemu-system-x86", "/usr/bin/qemu-system-x86_64"},
	{"busybox-static", "/usr/share/doc/busybox-static"},
	{"kmod", "/sbin/depmod"},
	{"cpio", "/bin/cpio"},
	{"iproute2", "/usr/bin/rdma"},
	{"ibverbs-providers", "/usr/lib/*/libibverbs/librxe-*.so"},
	{"libucx0", "/usr/lib/*/ucx/libuct_ib.so.0"},
}

// kernelFolder is the cache that fetch-kernel.sh fills.
var kernelFolder string

// prepare checks the host's packages, and downloads the kernel unless an earlier run has.
func prepare() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("the guest runs the host's own programs, so it needs an x86-64 host")
	}
	var missing []string
	for _, requirement := range requirements {
		if files, _ := filepath.Glob(requirement[1]); len(files) == 0 {
			missing = append(missing, requirement[0])
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the guest needs Debian packages: apt-get install --no-install-recommends %s", strings.Join(missing, " "))
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return fmt.Errorf("no folder for the guest's kernel: %w", err)
	}
	kernelFolder = filepath.Join(cache, "goshmem", "guest-kernel")
	if _, err := os.Stat(filepath.Join(kernelFolder, "vmlinuz")); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	fetch := exec.CommandContext(ctx, "bash", "-c", fetchKernel, "fetch-kernel.sh", kernelFolder)
	fetch.WaitDelay = time.Second
	if output, err := fetch.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot download Debian's kernel into %s (%w). Check the network and run apt-get update\n%s", kernelFolder, err, output)
	}
	return nil
}

// initrd returns the guest's first file system, in a file that has no name.
func initrd() (*os.File, error) {
	agent, err := os.Executable()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "guest")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	const script = `
		mkdir root root/bin root/host
		cd root
		cat >init
		chmod +x init
		echo "$1" >agent
		cp /bin/busybox bin
		cp -r "$2/modules" .
		find . | cpio --create --format=newc --quiet >../initrd`
	pack := exec.Command("sh", "-ec", script, "sh", agent, kernelFolder)
	pack.Dir, pack.Stdin = folder, bytes.NewReader(initScript)
	if output, err := pack.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot pack the guest's initrd: %w\n%s", err, output)
	}
	return os.Open(filepath.Join(folder, "initrd"))
}

// machine is a running qemu, and the connection to the agent in it.
type machine struct {
	qemu    *exec.Cmd
	console bytes.Buffer // may be read once qemu has ended
	port    net.Conn
	agent   *rpc.Client
}

func boot() (*machine, error) {
	m := new(machine)
	if err := m.start(); err != nil {
		return nil, err
	}
	folder, _ := os.Getwd()
	if err := m.call("Agent.Enter", folder, new(bool), 3*time.Minute); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *machine) start() error {
	files, err := initrd()
	if err != nil {
		return err
	}
	defer files.Close()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "host"), os.NewFile(uintptr(pair[1]), "guest")
	defer ours.Close()
	defer theirs.Close()
	if m.port, err = net.FileConn(ours); err != nil {
		return err
	}
	m.agent = rpc.NewClient(m.port)
	m.qemu = exec.Command("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot",
		// Five levels of page tables, and the string instructions that ERMS recommends, are slow to emulate.
		"-accel", "tcg", "-cpu", "max,la57=off,erms=off,fsrm=off", "-smp", "2", "-m", "3G",
		"-kernel", filepath.Join(kernelFolder, "vmlinuz"), "-initrd", "/dev/fd/3",
		"-append", "console=ttyS0 quiet panic=-1 oops=panic mitigations=off init_on_alloc=0 cryptomgr.notests",
		"-serial", "stdio",
		"-chardev", "socket,id=agent,fd=4", "-device", "virtio-serial", "-device", "virtserialport,chardev=agent",
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap")
	m.qemu.ExtraFiles = []*os.File{files, theirs}
	m.qemu.Stdout, m.qemu.Stderr = &m.console, &m.console
	m.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return m.qemu.Start()
}

// call has the agent run a method. If that fails, it stops the machine and reports its console.
func (m *machine) call(method string, argument, reply any, limit time.Duration) error {
	watchdog := time.AfterFunc(limit, func() { m.port.Close() })
	defer watchdog.Stop()
	if err := m.agent.Call(method, argument, reply); err != nil {
		m.stop()
		return fmt.Errorf("the guest failed, or gave no answer in %v (%w). Its console:\n%s", limit, err, &m.console)
	}
	return nil
}

func (m *machine) stop() {
	m.agent.Close()
	_ = m.qemu.Process.Kill() // it may have ended already
	_ = m.qemu.Wait()
}
