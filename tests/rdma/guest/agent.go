package guest

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"goshmem/tests/harness"
)

// Agent runs the host's commands in the guest.
type Agent struct{}

// Reply is the agent's answer to a command.
type Reply struct {
	Result
	Failure string // why the command did not run to its end
}

// serve answers the host until that closes the port.
func serve(path string) error {
	port, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	if err := rpc.Register(Agent{}); err != nil {
		return err
	}
	rpc.ServeConn(port)
	return errors.New("the host has closed the port")
}

// Enter sets the folder that commands start in.
func (Agent) Enter(folder string, _ *bool) error { return os.Chdir(folder) }

// Run runs a command to its end. An error means that the guest is unfit for more.
func (Agent) Run(c Command, reply *Reply) error {
	before, err := readTraffic()
	if err != nil {
		return err
	}
	if reply.Result.Result, err = c.execute(); err != nil {
		reply.Failure = err.Error()
	}
	after, err := readTraffic()
	reply.Traffic = after.since(before)
	return err
}

func (c Command) execute() (harness.Result, error) {
	const nobody = 65534
	ctx, cancel := context.WithTimeout(context.Background(), c.Deadline)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Env, &stdout, &stderr, 5*time.Second
	if !c.AsRoot {
		// The tests' programs lie in folders that only the host's user may enter.
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Credential:  &syscall.Credential{Uid: nobody, Gid: nobody},
			AmbientCaps: []uintptr{unix.CAP_DAC_OVERRIDE},
		}
	}
	status, err := harness.Status(cmd.Run())
	if ctx.Err() != nil {
		err = fmt.Errorf("it did not end in %v", c.Deadline)
	}
	return harness.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}, err
}
