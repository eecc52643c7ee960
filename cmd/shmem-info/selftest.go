package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"goshmem/ascend"
	"goshmem/impl/bootstrap"
	"goshmem/impl/config"
	"goshmem/impl/membership"
)

// Each assumption is tried by a job of its own, so that one which hangs or crashes the runtime spoils no other.
// The job's PEs are this program with trialFlag, and PE 0 prints the verdict after verdictMark.
const (
	trialFlag    = "try-assumption"
	verdictMark  = "shmem-info verdict: "
	trialSeconds = "120"
)

// The verdicts.
const held, failed, untried = "held", "FAILED", "untried"

func runSelftest(settings config.Settings) error {
	inventory, err := ascend.Survey(settings.Device)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	launcher, err := exec.LookPath(filepath.Join(filepath.Dir(self), "shmemrun"))
	if err != nil {
		return fmt.Errorf("the self-test needs shmemrun beside this program: %w", err)
	}
	fmt.Printf("%s\n%d x %s\n\n", nameRuntime(inventory), len(inventory.Devices), inventory.Devices[0].SoC)
	counts := map[string]int{}
	var broken []string
	for _, assumption := range ascend.Assumptions() {
		verdict, reason := try(exec.Command(launcher, "-np", "2", "--timeout", trialSeconds, self, "--"+trialFlag, assumption.Name))
		counts[verdict]++
		fmt.Printf("%-8s %s: %s\n", verdict, assumption.Name, assumption.Claim)
		if verdict != held {
			fmt.Printf("%8s %s\n%8s What depends on it: %s\n", "", reason, "", assumption.Use)
		}
		if verdict == failed && assumption.Essential {
			broken = append(broken, assumption.Name)
		}
	}
	fmt.Printf("\n%d held, %d failed, %d untried.\n", counts[held], counts[failed], counts[untried])
	if inventory.Emulated {
		fmt.Println("This ran on the emulator, which refuses what no document promises. It says nothing about hardware.")
	}
	if broken != nil {
		return fmt.Errorf("device heaps will not work on this host, because of: %s", strings.Join(broken, ", "))
	}
	return nil
}

func try(job *exec.Cmd) (verdict, reason string) {
	output, err := job.CombinedOutput()
	if _, rest, found := strings.Cut(string(output), verdictMark); found {
		line, _, _ := strings.Cut(rest, "\n")
		verdict, reason, _ = strings.Cut(line, " ")
		return verdict, reason
	}
	line, _, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	return failed, fmt.Sprintf("the trial hung or crashed (%v): %s", err, line)
}

// neighbours are the PEs of a job on one host.
type neighbours struct{ *membership.World }

func (neighbours) MayMap(int) bool { return true }
func (neighbours) Elastic() bool   { return false }

func serveTrial(env config.Environment, settings config.Settings, name string) error {
	all := ascend.Assumptions()
	index := slices.IndexFunc(all, func(a ascend.Assumption) bool { return a.Name == name })
	if index < 0 {
		return fmt.Errorf("no assumption is called %q", name)
	}
	session, err := bootstrap.Join(env, settings.Launch)
	if err != nil {
		return err
	}
	peers := neighbours{membership.New(session, func() error { return nil })}
	verdict := held
	if err := all[index].Try(settings.Device, peers); errors.Is(err, ascend.ErrUntried) {
		verdict = untried + " " + err.Error()
	} else if err != nil {
		verdict = failed + " " + err.Error()
	}
	if session.Rank() == 0 {
		fmt.Println(verdictMark + verdict)
	}
	return session.Close()
}
