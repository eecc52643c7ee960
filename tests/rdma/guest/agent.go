package guest

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"goshmem/tests/harness"
)

// asNobody keeps one capability, because the tests' programs lie in folders that only the host's user may enter.
var asNobody = []string{
	"/usr/bin/setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=+dac_override", "--ambient-caps=+dac_override", "--",
}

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
	if !c.AsRoot {
		c.Args = slices.Concat(asNobody, c.Args)
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.Deadline)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Env, &stdout, &stderr, 5*time.Second
	status, err := harness.Status(cmd.Run())
	if ctx.Err() != nil {
		err = fmt.Errorf("it did not end in %v", c.Deadline)
	}
	return harness.Result{Stdout: stdout.String(), Stderr: stderr.String(), Status: status}, err
}
