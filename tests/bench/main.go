// Command bench times this library beside Open MPI, and writes Markdown tables and SVG plots. Run it with make bench.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

const usage = `Usage: make bench BENCH='[options]'

Times this library and Open MPI in turn, on an otherwise idle machine, and keeps each row's best round.

Modes  host      2 PEs that share memory
       crowded   8 PEs that share memory
       tcp, ucx  2 PEs over loopback, through that transport; Open MPI uses UCX's TCP for both
Parts  table     the standard operations, in every mode; the other parts run in the first mode only
       training  reduce_scatter and alltoallv beside their counterparts in MPI
       threads   four threads of one PE against one
       idle      the CPU time of a PE that waits in a barrier
       sweep     8 B to 64 MiB, as plots

`

type options struct {
	modes       []mode
	parts       []part
	only        []string
	peers       []string
	prefix, out string
	rounds      int
	batch, wait time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseOptions(arguments []string, help io.Writer) (o options, err error) {
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.Usage = func() { fmt.Fprint(help, usage, flags.FlagUsages()) }
	modeNames := flags.StringSlice("modes", names(modes), "modes to run")
	partNames := flags.StringSlice("parts", names(parts), "parts to run")
	flags.StringSliceVar(&o.only, "only", nil, "run only the rows whose names contain one of these")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to run each row")
	flags.StringArrayVar(&o.peers, "peer", nil, "an Open MPI prefix; repeat it for several (default: /usr, if it has oshcc)")
	alone := flags.Bool("no-peer", false, "time this library alone")
	flags.DurationVar(&o.batch, "batch", 20*time.Millisecond, "least duration of a batch of calls")
	flags.DurationVar(&o.wait, "wait", 10*time.Second, "how long the idle PE waits")
	flags.StringVar(&o.prefix, "prefix", "build", "where this library is built or installed")
	flags.StringVar(&o.out, "out", "build/bench", "folder for the tables and plots")
	switch err = flags.Parse(arguments); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is no option. See --help", flags.Arg(0))
	case o.rounds < 1 || o.batch < 0 || o.wait < time.Millisecond:
		return o, errors.New("--rounds must be at least 1, --batch at least 0 and --wait at least 1ms")
	case *alone && o.peers != nil:
		return o, errors.New("--peer and --no-peer contradict each other")
	}
	if _, err := os.Stat("/usr/bin/oshmem_info"); err == nil && !*alone && o.peers == nil {
		o.peers = []string{"/usr"}
	}
	if o.modes, err = choose("--modes", *modeNames, modes); err == nil {
		o.parts, err = choose("--parts", *partNames, parts)
	}
	return o, err
}

func names[T fmt.Stringer](items []T) (list []string) {
	for _, item := range items {
		list = append(list, item.String())
	}
	return list
}

func choose[T fmt.Stringer](flag string, wanted []string, all []T) (chosen []T, err error) {
	for _, name := range wanted {
		i := slices.Index(names(all), strings.ToLower(strings.TrimSpace(name)))
		if i < 0 {
			return nil, fmt.Errorf("%s has no %q. Choose from %s", flag, name, strings.Join(names(all), ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

// plan lists the trials that the options select.
func (o options) plan() (trials []*trial) {
	for _, p := range o.parts {
		rows := slices.DeleteFunc(p.rows(o), func(r row) bool {
			return o.only != nil && !slices.ContainsFunc(o.only, func(text string) bool { return strings.Contains(r.String(), text) })
		})
		for i, m := range o.modes {
			if len(rows) > 0 && (i == 0 || p.everyMode) {
				trials = append(trials, &trial{part: p, mode: m, rows: rows})
			}
		}
	}
	return trials
}

func run(ctx context.Context, arguments []string, tables, progress io.Writer) error {
	o, err := parseOptions(arguments, tables)
	if err != nil {
		return err
	}
	trials := o.plan()
	if trials == nil {
		return errors.New("--modes, --parts and --only select no row. Rows have names such as put_quiet_4k and barrier")
	}
	if err := os.MkdirAll(o.out, 0o777); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "shmem-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	libraries, err := findLibraries(ctx, o, scratch)
	if err != nil {
		return err
	}
	for _, t := range trials {
		if err := t.measure(ctx, o, libraries, progress); err != nil {
			return err
		}
		if err := t.publish(o.out, tables); err != nil {
			return err
		}
	}
	fmt.Fprintln(progress, "The tables and plots are in", o.out)
	return nil
}

// publish prints the trial's table, and saves it with its plots.
func (t *trial) publish(folder string, tables io.Writer) error {
	table := t.part.table(t)
	fmt.Fprintf(tables, "## %s: %s\n\n%s\n", t.part, t.mode.title, table)
	files := map[string]string{t.part.name + "-" + t.mode.name + ".md": table}
	for _, q := range t.part.plots {
		picture, err := draw(t, q)
		if err != nil {
			return err
		}
		files[q.name+"-"+t.mode.name+".svg"] = picture
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}
