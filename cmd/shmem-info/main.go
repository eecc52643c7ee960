// Command shmem-info describes the library and what it would use on this host, and tests the Ascend runtime.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"goshmem/cmd/internal/prefix"
	"goshmem/impl/config"
	_ "goshmem/impl/limits"
	"goshmem/impl/profile"
	"goshmem/impl/version"
)

const usage = `Usage: shmem-info [options]

Prints the library's version and settings, and the routes, GPUs and NPUs of this host.

  --selftest       try on this host's NPUs what the library assumes of the Ascend runtime
  --emulate-npu    use the emulator in place of an Ascend NPU
  --profile DIR    print the summary of the profile in DIR, and nothing else
  --help, --version
`

const statusFailure, statusUsage = 1, 2

func main() {
	flags := pflag.NewFlagSet("shmem-info", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	var (
		selftest    = flags.Bool("selftest", false, "")
		emulate     = flags.Bool("emulate-npu", false, "")
		stored      = flags.String("profile", "", "")
		showVersion = flags.BoolP("version", "V", false, "")
		assumption  = flags.String(trialFlag, "", "")
	)
	err := flags.Parse(os.Args[1:])
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	switch {
	case errors.Is(err, pflag.ErrHelp):
		fmt.Print(usage)
	case err != nil:
		fmt.Fprintf(os.Stderr, "shmem-info: %v. See shmem-info --help\n", err)
		os.Exit(statusUsage)
	case *showVersion:
		fmt.Printf("shmem-info (%s) %s\n", version.Name, version.Release)
	case flags.Changed("profile"):
		exitOn(summarise(*stored))
	default:
		exitOn(run(*selftest, *emulate, *assumption))
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "shmem-info:", err)
		os.Exit(statusFailure)
	}
}

func summarise(path string) error {
	job, err := profile.Open(path)
	if err == nil {
		fmt.Print(job.Summary())
	}
	return err
}

func run(selftest, emulate bool, assumption string) error {
	if emulate {
		folder, err := prefix.Emulator()
		if err != nil {
			return err
		}
		if err := os.Setenv("ASCEND_HOME_PATH", folder); err != nil {
			return err
		}
	}
	env := config.NewEnvironment(os.Environ())
	settings, err := config.Load(env)
	if err != nil {
		return err
	}
	if assumption != "" {
		return serveTrial(env, settings, assumption)
	}
	for _, warning := range config.Unknown(env) {
		fmt.Fprintln(os.Stderr, "shmem-info:", warning)
	}
	if selftest {
		return runSelftest(settings)
	}
	return describe(env, settings)
}
