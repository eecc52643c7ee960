package main

import (
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"goshmem/impl/config"
)

// arity is the number of values that an option takes.
type arity int

const (
	noValue arity = iota
	oneValue
	twoValues
	assignment // NAME VALUE, or NAME=VALUE
)

func (a arity) satisfied(values []string) bool {
	if a == assignment {
		return len(values) == 2 || len(values) == 1 && strings.Contains(values[0], "=")
	}
	return len(values) >= int(a)
}

func (a arity) missing(values []string) error {
	if len(values) == 0 {
		return errors.New("this option needs an argument. See shmemrun --help")
	}
	return errors.New("this option needs a key and a value")
}

// flagSpec is an option with its spellings.
type flagSpec struct {
	names   string // without dashes, separated by spaces
	values  arity
	set     func(o *options, p *program, value string) error
	places  bool // it is part of the job's one policy for placing PEs
	refused bool
}

func (f *flagSpec) name() string {
	name, _, _ := strings.Cut(f.names, " ")
	return name
}

func findFlag(spelling string) *flagSpec {
	name := strings.TrimPrefix(strings.TrimPrefix(spelling, "-"), "-")
	for _, spec := range flagSpecs {
		if slices.Contains(strings.Fields(spec.names), name) {
			return spec
		}
	}
	return nil
}

func programFlag(names string, values arity, set func(*program, string) error) *flagSpec {
	return &flagSpec{names: names, values: values, set: func(_ *options, p *program, value string) error { return set(p, value) }}
}

func jobFlag(names string, values arity, set func(*options, string) error) *flagSpec {
	return &flagSpec{names: names, values: values, set: func(o *options, _ *program, value string) error { return set(o, value) }}
}

func jobSwitch(names string, field func(*options) *bool) *flagSpec {
	return jobFlag(names, noValue, func(o *options, _ string) error {
		*field(o) = true
		return nil
	})
}

func policyFlag(names string, values arity, set func(*policy, string) error) *flagSpec {
	spec := jobFlag(names, values, func(o *options, value string) error { return set(&o.policy, value) })
	spec.places = true
	return spec
}

// policyAlias is short for a longer option. In its format, {} stands for a number.
func policyAlias(names string, set func(*policy, string) error, format string) *flagSpec {
	values := arity(strings.Count(format, "{}"))
	return policyFlag(names, values, func(p *policy, value string) error { return set(p, strings.ReplaceAll(format, "{}", value)) })
}

// ignoredFlag asks for what is so anyway, or tunes a part that only the other launcher has.
func ignoredFlag(names string, values arity) *flagSpec {
	return jobFlag(names, values, func(*options, string) error { return nil })
}

func refusedFlag(names, remedy string) *flagSpec {
	spec := jobFlag(names, noValue, func(*options, string) error { return errors.New("shmemrun cannot honour this option. " + remedy) })
	spec.refused = true
	return spec
}

var flagSpecs = []*flagSpec{
	programFlag("np n c pes", oneValue, (*program).setCount),
	programFlag("N npernode pes-per-node", oneValue, (*program).setPerHost),
	programFlag("pernode", noValue, func(p *program, _ string) error { return p.setPerHost("1") }),
	programFlag("ppn perhost", oneValue, (*program).setPerTurn),
	programFlag("host hosts hostlist H", oneValue, (*program).addHostList),
	programFlag("hostfile machinefile f", oneValue, (*program).addHostfile),
	programFlag("wdir wd", oneValue, (*program).setFolder),
	programFlag("x", oneValue, func(p *program, text string) error { return p.Variables.export(text) }),
	programFlag("env", assignment, func(p *program, text string) error { return p.Variables.export(text) }),
	programFlag("envlist", oneValue, func(p *program, names string) error { return p.Variables.exportList(names) }),
	programFlag("envall", noValue, func(p *program, _ string) error { return p.Variables.inherit(inheritAll) }),
	programFlag("envnone", noValue, func(p *program, _ string) error { return p.Variables.inherit(inheritNone) }),

	jobFlag("genv", assignment, func(o *options, text string) error { return o.variables.export(text) }),
	jobFlag("e environment-override", oneValue, func(o *options, text string) error { return o.variables.export(text) }),
	jobFlag("genvlist", oneValue, func(o *options, names string) error { return o.variables.exportList(names) }),
	jobFlag("genvall", noValue, func(o *options, _ string) error { return o.variables.inherit(inheritAll) }),
	jobFlag("genvnone", noValue, func(o *options, _ string) error { return o.variables.inherit(inheritNone) }),
	jobFlag("iface", oneValue, func(o *options, name string) error { return o.variables.export("SHMEM_INTERFACES=" + name) }),
	jobFlag("launcher-exec", oneValue, func(o *options, path string) error { return o.variables.export("SHMEM_SSH=" + path) }),
	jobFlag("fan-out", oneValue, (*options).setFanOut),
	jobFlag("mca gmca prtemca pmixmca", twoValues, (*options).setMCA),
	jobFlag("launcher", oneValue, (*options).checkLauncher),
	jobFlag("simulate-hosts", oneValue, (*options).setSimulated),
	jobFlag("timeout", oneValue, (*options).setTimeout),
	jobFlag("stdin", oneValue, (*options).setReader),
	jobFlag("check", noValue, func(o *options, _ string) error { return o.variables.export("SHMEM_CHECK=1") }),
	jobFlag("check-seed", oneValue, (*options).setSeed),
	jobFlag("profile", oneValue, (*options).setProfile),
	jobSwitch("elastic", func(o *options) *bool { return &o.isElastic }),
	jobFlag("min-pes", oneValue, (*options).setMinPEs),
	jobFlag("respawn", oneValue, (*options).setRespawn),
	jobFlag("job-file", oneValue, (*options).setJobFile),
	jobFlag("join", oneValue, (*options).setJoinFile),
	jobSwitch("emulate-npu", func(o *options) *bool { return &o.emulateNPU }),
	jobSwitch("emulate-gpu", func(o *options) *bool { return &o.emulateGPU }),
	jobSwitch("tag-output prepend-rank label l", func(o *options) *bool { return &o.tag }),
	jobSwitch("report-bindings display-map", func(o *options) *bool { return &o.policy.Binding.Report }),
	jobSwitch("oversubscribe", func(o *options) *bool { return &o.policy.Binding.Overload }),
	jobSwitch("nooversubscribe", func(o *options) *bool { return &o.policy.withinSlots }),
	jobSwitch("nolocal skip-launch-node", func(o *options) *bool { return &o.policy.avoidThisHost }),
	jobSwitch("use-hwthread-cpus", func(o *options) *bool { return &o.policy.Binding.ByThread }),
	jobSwitch("version V", func(o *options) *bool { return &o.version }),
	jobSwitch("help h", func(o *options) *bool { return &o.help }),

	policyFlag("map-by", oneValue, (*policy).mapBy),
	policyFlag("rank-by", oneValue, (*policy).rankBy),
	policyFlag("bind-to", oneValue, (*policy).bindTo),
	policyFlag("cpu-bind", oneValue, (*policy).cpuBind),
	policyFlag("cc cpu-binding", oneValue, (*policy).aprunBind),
	policyFlag("d depth cpus-per-pe cpus-per-proc cpus-per-rank", oneValue, (*policy).setDepth),
	policyFlag("cpu-set cpu-list", oneValue, (*policy).setCores),
	policyAlias("npersocket", (*policy).mapBy, "ppr:{}:socket"),
	policyAlias("S pes-per-numa-node", (*policy).mapBy, "ppr:{}:numa"),
	policyAlias("bynode", (*policy).mapBy, "node"),
	policyAlias("byslot", (*policy).mapBy, "slot"),
	policyAlias("bycore", (*policy).mapBy, "core"),
	policyAlias("bind-to-core", (*policy).bindTo, "core"),
	policyAlias("bind-to-socket", (*policy).bindTo, "socket"),

	ignoredFlag("prefix", oneValue),
	ignoredFlag("allow-run-as-root noprefix q quiet v verbose line-buffer b no-transfer no-vni", noValue),

	refusedFlag("rankfile rf", "Use --map-by seq with a hostfile, and --cpu-bind list:CPUS:CPUS"),
	refusedFlag("app configfile", "Give the programs on the command line, as in -np 1 ./a : -np 3 ./b"),
	refusedFlag("output-filename output outfile-pattern errfile-pattern", "Use --tag-output, or a wrapper that redirects by $SHMEMRUN_RANK"),
	refusedFlag("prepend-pattern timestamp-output xml", "Use --tag-output"),
	refusedFlag("merge-stderr-to-stdout", "Redirect with 2>&1"),
	refusedFlag("membind mem-bind ss", "Put numactl before the program"),
	refusedFlag("gpus-per-proc gpu-bind", "Choose devices in a wrapper, by $SHMEMRUN_LOCAL_RANK"),
	refusedFlag("xterm debug tv", "Put the debugger before the program"),
	refusedFlag("s preload-binary preload-files transfer", "Put the files at the same paths on all hosts"),
	refusedFlag("path", "Give the program's path, or use -x PATH=..."),
	refusedFlag("L node-list", "Name the hosts with --host"),
	refusedFlag("j", "Use --use-hwthread-cpus to count hardware threads in place of cores"),
	refusedFlag("t", "Use --timeout, or ulimit -t"),
	refusedFlag("m", "Use ulimit -v"),
	refusedFlag("disable-auto-cleanup enable-recovery continuous", "Use --elastic, with a program that calls shmemx_regroup"),
}

func (p *program) setCount(text string) (err error) {
	p.count, err = parseCount(text)
	return err
}

func (p *program) setPerHost(text string) (err error) {
	p.perHost.count, err = parseCount(text)
	p.perHost.repeats = false
	return err
}

func (p *program) setPerTurn(text string) (err error) {
	p.perHost.count, err = parseCount(text)
	p.perHost.repeats = true
	return err
}

func (p *program) addHostList(list string) error {
	hosts, err := parseHostList(list)
	p.hosts = append(p.hosts, hosts...)
	p.hasHostList = true
	return err
}

func (p *program) addHostfile(path string) error {
	hosts, err := readHostfile(path)
	p.hosts = append(p.hosts, hosts...)
	p.hasHostfile = true
	return err
}

func (p *program) setFolder(text string) (err error) {
	if text == "" || strings.HasPrefix(text, "-") {
		return errors.New("give the folder to run in")
	}
	p.Folder, err = filepath.Abs(text)
	return err
}

func (o *options) checkLauncher(name string) error {
	if name != "ssh" {
		return errors.New("other hosts are reached by ssh only. Leave the option out, or name a command like ssh in SHMEM_SSH")
	}
	return nil
}

func (o *options) setFanOut(text string) error {
	fanOut, err := parseAtLeast(0, text)
	o.fanOut = &fanOut
	return err
}

// setMCA takes the one parameter of Open MPI's that means something here: that hosts are not to log in to each other.
func (o *options) setMCA(assignment string) error {
	key, value, _ := strings.Cut(assignment, "=")
	isOn := slices.Contains([]string{"1", "t", "true", "enabled", "yes", "y"}, strings.ToLower(value))
	if isOn && strings.HasSuffix(key, "_no_tree_spawn") {
		return o.setFanOut("0")
	}
	return nil
}

func (o *options) setSimulated(text string) (err error) {
	o.simulated, err = parseCount(text)
	return err
}

func (o *options) setTimeout(text string) (err error) {
	o.leaderFlag = "--timeout"
	o.timeout, err = config.ParseSeconds(text)
	return err
}

func (o *options) setReader(text string) error {
	if strings.EqualFold(text, "none") {
		o.reader = noReader
		return nil
	}
	rank, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || rank < 0 {
		return errors.New("give one PE's number, or none")
	}
	o.leaderFlag = "--stdin"
	o.reader = rank
	return nil
}

func (o *options) setSeed(text string) error {
	if _, err := strconv.Atoi(strings.TrimSpace(text)); err != nil {
		return errors.New("give a whole number")
	}
	o.variables.Set = append(o.variables.Set, "SHMEM_CHECK=1", "SHMEM_CHECK_SEED="+text)
	return nil
}

func (o *options) setProfile(folder string) error {
	if folder == "" || strings.HasPrefix(folder, "-") {
		return errors.New("give the folder to write the profile to")
	}
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	return o.variables.export("SHMEM_PROFILE=" + folder)
}
