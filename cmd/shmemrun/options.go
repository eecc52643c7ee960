package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"goshmem/cmd/internal/prefix"
	"goshmem/impl/bootstrap/control"
)

const usage = `Usage: shmemrun [options] program [arguments] [: -np N [options] program [arguments]]...

Runs an OpenSHMEM program, or several as one job, on several PEs.

For one program:
  -np, -n N             number of PEs (default: one per core, or per slot of the hosts)
  -N, -ppn N            PEs on each host
  --host, -H LIST       run over ssh on these hosts, as in a:4,b:4 or node[01-04]
  --hostfile, -f FILE   the same, from a file (default: the batch system's allocation)
  -wdir DIR             run in this folder
  -x NAME[=VALUE]       set a variable for the PEs, or pass it on to other hosts

For the whole job:
  -genv NAME VALUE      set a variable for the PEs of all programs
  -genvall              pass the whole environment on to other hosts
  --map-by HOW          slot, node, seq, an object or ppr:N:OBJECT, perhaps with :PE=N
  --rank-by HOW         slot, node or an object
  --bind-to OBJECT      hwthread, core, l1cache to l3cache, numa, socket or none
                        (default: an equal share of the cores each)
  --depth, -d N         cores for each PE
  --report-bindings     print each PE's host and CPUs
  --tag-output          start each line of output with its PE's number
  --timeout TIME        report what the PEs are doing, then end the job
  --fan-out N           log in to N hosts at most, which log in to the rest as a tree
                        (default: 16; with 0, shmemrun logs in to all)
  --simulate-hosts N    split this machine's PEs into N blocks that talk over loopback
  --check               run in the slow mode that finds overruns and missing ordering
  --check-seed N        the same, with another seed for its delays
  --profile DIR         write a profile of the job to DIR
  --emulate-npu         use the emulator in place of an Ascend NPU
  --emulate-gpu         use the emulator in place of an NVIDIA GPU
  --help, --version

For a job that outlives its PEs:
  --elastic             go on when PEs or hosts fail; the program calls shmemx_regroup
  --min-pes N           end the job when it can no longer have N PEs (default: 1)
  --respawn N           replace up to N dead PEs, on spare hosts if theirs is gone
  --job-file FILE       write what --join needs to FILE, for as long as the job runs
  --join FILE           add these PEs to the running job that wrote FILE

man shmemrun lists the other options of Open MPI, Hydra and Cray that are taken.
Send SIGUSR1 to shmemrun to see what a running job is doing.
`

// noReader, in place of a PE, means that none gets the launcher's input.
const noReader = -1

// options is the command line.
type options struct {
	elasticOptions
	programs      []*program
	variables     variables // of all programs
	policy        policy
	placing       []string // the options that made the policy
	simulated     int
	fanOut        *int // nil if not given
	reader        int  // the PE that gets the input
	timeout       time.Duration
	tag           bool
	emulateNPU    bool
	emulateGPU    bool
	help, version bool
	warnings      []string
}

// program is one of the job's programs. Its host is told the exported fields.
type program struct {
	Command    []string
	Folder     string // empty for the launcher's
	Variables  variables
	EmulateGPU bool

	count   int // of PEs; 0 if not given
	perHost perHost
	hosts   []hostSlots

	hasHostList, hasHostfile bool
}

// perHost is the number of PEs that each host takes, whatever its slots.
type perHost struct {
	count   int  // 0 if not given
	repeats bool // PEs that are left over go round again
}

func parseOptions(words []string) (*options, error) {
	o := &options{}
	for more := true; more; more = words != nil {
		p := &program{}
		o.programs = append(o.programs, p)
		rest, err := o.parseFlags(p, words)
		if err != nil || o.help || o.version {
			return o, err
		}
		if len(rest) == 0 || rest[0] == ":" {
			return nil, errors.New("no program to run. Try shmemrun -np 2 ./program, or see shmemrun --help")
		}
		if p.hasHostList && p.hasHostfile { // Open MPI uses only the hosts that are in both
			o.warn("the hosts of --host are added to those of --hostfile. To use only some hosts, give --host alone")
		}
		p.Command, words = splitCommand(rest)
		if name := programAfterColon(p.Command); name != "" {
			o.warn(`": %s" is passed to %s as arguments. To run it as another program, write ": -np N %[1]s"`, name, p.Command[0])
		}
	}
	if err := o.checkElastic(); err != nil {
		return nil, err
	}
	if o.emulateNPU {
		folder, err := prefix.Emulator()
		if err != nil {
			return nil, err
		}
		o.variables.Set = append(o.variables.Set, "ASCEND_HOME_PATH="+folder)
	}
	for _, p := range o.programs {
		p.EmulateGPU = o.emulateGPU
		p.Variables.Inherited = cmp.Or(p.Variables.Inherited, o.variables.Inherited)
		p.Variables.Set = slices.Concat(o.variables.Set, p.Variables.Set)
	}
	return o, o.policy.complete()
}

// parseFlags acts on the options before one program, and returns the words that follow them.
func (o *options) parseFlags(p *program, words []string) ([]string, error) {
	for len(words) > 0 && isFlag(words[0]) && !o.help {
		used, rest, err := nextFlag(words)
		if err == nil {
			err = o.apply(p, used)
		}
		if err != nil {
			return nil, fmt.Errorf("%v: %w", used, err)
		}
		words = rest
	}
	if len(words) > 0 && words[0] == "--" {
		return words[1:], nil
	}
	return words, nil
}

func (o *options) apply(p *program, used usedFlag) error {
	value := strings.Join(used.values, "=")
	if used.flagSpec.values == noValue && used.values != nil {
		// A value that is neither true nor false may belong to an option that is refused, which then says why.
		on, err := strconv.ParseBool(value)
		if err != nil {
			return cmp.Or(used.set(o, p, ""), errors.New("this option takes no value"))
		}
		value = ""
		if !on {
			return nil
		}
	}
	if used.places {
		choice := used.name() + " " + value
		if len(o.programs) > 1 && !slices.Contains(o.placing, choice) {
			return errors.New("all programs are mapped and bound alike. Give this option before the first")
		}
		o.placing = append(o.placing, choice)
	}
	return used.set(o, p, value)
}

func (o *options) warn(format string, values ...any) {
	o.warnings = append(o.warnings, "shmemrun: "+fmt.Sprintf(format, values...))
}

func parseCount(text string) (int, error) { return parseAtLeast(1, text) }

func parseAtLeast(least int, text string) (int, error) {
	count, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || count < least || count > control.MaxPEs {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, control.MaxPEs)
	}
	return count, nil
}
