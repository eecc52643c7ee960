package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"goshmem/cmd/internal/prefix"
	"goshmem/impl/bootstrap/control"
	"goshmem/impl/config"
)

const usage = `Usage: shmemrun [options] program [arguments]

Runs an OpenSHMEM program on several PEs.

  -np, -n N             number of PEs (default: one per core, or per slot of the hosts)
  -x NAME[=VALUE]       set a variable for the PEs, or pass it on to other hosts
  --bind-to WHAT        core, numa or none (default: an equal share of the cores each)
  --tag-output          start each line of output with its PE's number
  --timeout SECONDS     report what the PEs are doing, then end the job
  --host, -H LIST       run over ssh on these hosts, as in a:4,b:4
  --hostfile, -f FILE   the same, from a file in Open MPI's or MPICH's spelling
  --simulate-hosts N    split this machine's PEs into N blocks that talk over loopback
  --check               run in the slow mode that finds overruns and missing ordering
  --check-seed N        the same, with another seed for its delays
  --profile DIR         write a profile of the job to DIR
  --emulate-npu         use the emulator in place of an Ascend NPU
  --help, --version

Open MPI's --oversubscribe, --allow-run-as-root and --mca KEY VALUE are ignored.
Send SIGUSR1 to shmemrun to see what a running job is doing.
`

// options is the command line.
type options struct {
	size      int // 0 if not given
	simulated int
	binding   string
	tag       bool
	timeout   time.Duration
	hosts     []hostSlots
	exported  []string // NAME=value
	command   []string
	version   bool
}

func parseOptions(arguments []string) (*options, error) {
	o := &options{}
	var (
		flags   = flag.NewFlagSet("shmemrun", flag.ContinueOnError)
		refusal error // the flag package's own wording of it would hide the remedy
		inMCA   bool
	)
	flags.SetOutput(io.Discard)
	value := func(names string, set func(string) error) {
		for name := range strings.FieldsSeq(names) {
			flags.Func(strings.TrimLeft(name, "-"), "", func(text string) error {
				if err := set(text); err != nil {
					refusal = fmt.Errorf("%s %q: %w", name, text, err)
				}
				return refusal
			})
		}
	}
	value("-np -n", func(text string) (err error) { o.size, err = parseCount(text); return err })
	value("--simulate-hosts", func(text string) (err error) { o.simulated, err = parseCount(text); return err })
	value("--timeout", func(text string) (err error) { o.timeout, err = config.ParseSeconds(text); return err })
	value("-x", o.export)
	value("--bind-to", o.setBinding)
	value("--check-seed", o.setSeed)
	value("--profile", o.setProfile)
	value("--host --hosts -H", func(text string) error { return o.addHosts(parseHostList(text)) })
	value("--hostfile --machinefile -f", func(path string) error { return o.addHosts(readHostfile(path)) })
	flags.BoolVar(&o.tag, "tag-output", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	flags.BoolVar(&o.version, "V", false, "")
	check, emulate := flags.Bool("check", false, ""), flags.Bool("emulate-npu", false, "")
	flags.Bool("oversubscribe", false, "")
	flags.Bool("allow-run-as-root", false, "")
	// --mca takes two words, so it interrupts parsing, which resumes after the second.
	flags.Func("mca", "", func(string) error { inMCA = true; return errors.ErrUnsupported })
	err := flags.Parse(arguments)
	for inMCA {
		if inMCA = false; flags.NArg() == 0 {
			return nil, errors.New("--mca needs a key and a value")
		}
		err = flags.Parse(flags.Args()[1:])
	}
	switch {
	case refusal != nil:
		return nil, refusal
	case err != nil:
		return nil, fmt.Errorf("%w. See shmemrun --help", err)
	case o.version:
		return o, nil
	case flags.NArg() == 0:
		return nil, errors.New("no program to run. Try shmemrun -np 2 ./program, or see shmemrun --help")
	case namesSeveralPrograms(flags.Args()):
		return nil, errors.New(`": -np" asks for a second program, and shmemrun runs one. Use mpirun, or a script that chooses by $SHMEMRUN_RANK`)
	case o.simulated > 0 && o.hosts != nil:
		return nil, errors.New("--simulate-hosts splits one machine, so it does not go with --host or --hostfile")
	}
	if *check {
		o.exported = append(o.exported, "SHMEM_CHECK=1")
	}
	if *emulate {
		folder, err := prefix.Emulator()
		if err != nil {
			return nil, err
		}
		o.exported = append(o.exported, "ASCEND_HOME_PATH="+folder)
	}
	o.command = flags.Args()
	return o, o.settleSize()
}

// namesSeveralPrograms recognises mpirun's "a : -np 2 b", which would otherwise run as a smaller job.
func namesSeveralPrograms(command []string) bool {
	for i, word := range command[1:] {
		if command[i] == ":" && slices.Contains([]string{"-np", "--np", "-n"}, word) {
			return true
		}
	}
	return false
}

func (o *options) settleSize() error {
	if o.size == 0 {
		for _, h := range o.hosts {
			o.size += h.slots
		}
	}
	if o.size == 0 {
		cores, err := readTopology()
		if err != nil {
			return err
		}
		blocks := max(o.simulated, 1)
		o.size = max(len(cores)/blocks, 1) * blocks
	}
	if o.size > control.MaxPEs {
		return fmt.Errorf("the hosts have %d slots, and a job has at most %d PEs. Give -np", o.size, control.MaxPEs)
	}
	if o.simulated > 0 && o.size%o.simulated != 0 {
		return fmt.Errorf("--simulate-hosts %d does not divide %d PEs into equal blocks. Make -np a multiple of it", o.simulated, o.size)
	}
	return nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < 1 || count > control.MaxPEs {
		return 0, fmt.Errorf("give a whole number from 1 to %d", control.MaxPEs)
	}
	return count, nil
}

func (o *options) export(text string) error {
	name, _, hasValue := strings.Cut(text, "=")
	if name == "" {
		return errors.New("write NAME or NAME=VALUE")
	}
	if hasValue {
		o.exported = append(o.exported, text)
	} else if value, set := os.LookupEnv(name); set {
		o.exported = append(o.exported, name+"="+value)
	}
	return nil
}

func (o *options) setBinding(text string) error {
	o.binding = strings.ToLower(strings.TrimSpace(text))
	if !slices.Contains([]string{"core", "numa", "none"}, o.binding) {
		return errors.New("use core, numa or none")
	}
	return nil
}

func (o *options) setSeed(text string) error {
	if _, err := strconv.Atoi(strings.TrimSpace(text)); err != nil {
		return errors.New("give a whole number")
	}
	o.exported = append(o.exported, "SHMEM_CHECK=1", "SHMEM_CHECK_SEED="+text)
	return nil
}

func (o *options) setProfile(folder string) error {
	if folder == "" || strings.HasPrefix(folder, "-") {
		return errors.New("give the folder to write the profile to")
	}
	folder, err := filepath.Abs(folder)
	o.exported = append(o.exported, "SHMEM_PROFILE="+folder)
	return err
}

func (o *options) addHosts(hosts []hostSlots, err error) error {
	o.hosts = append(o.hosts, hosts...)
	return err
}
