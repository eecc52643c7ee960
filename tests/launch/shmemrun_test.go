package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"goshmem/tests/harness"
)

func shmemrun(t testing.TB, arguments ...string) harness.Command {
	return harness.Command{Args: append([]string{harness.Built(t, "bin/shmemrun")}, arguments...)}
}

func TestBadCommandLinesGetOneLine(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	dos := writeFile(t, filepath.Join(folder, "dos"), "#!/bin/sh\r\ntrue\r\n")
	hosts := writeFile(t, filepath.Join(folder, "hosts"), "localhost\nlocalhost slots=many\n")
	for _, c := range []struct {
		arguments string
		status    int
		message   string
	}{
		{"", 2, "no program"},
		{"-np 0 true", 2, `-np "0"`},
		{"-np two true", 2, `-np "two"`},
		{"-np 99999999999 true", 2, "from 1 to"},
		{"-np 1000000 true", 1, "open files"},
		{"-np", 2, "-np"},
		{"--frobnicate true", 2, "frobnicate"},
		{"-np 1 true : -np 2", 2, "no program"},
		{"--enable-recovery true", 2, "Use --elastic"},
		{"--respawn 1 true", 2, "Add --elastic"},
		{"--min-pes 1 true", 2, "Add --elastic"},
		{"--job-file job true", 2, "Add --elastic"},
		{"--elastic --respawn -1 true", 2, `--respawn "-1"`},
		{"--elastic --min-pes 0 true", 2, `--min-pes "0"`},
		{"--elastic --min-pes 3 -np 2 true", 2, "raise -np"},
		{"--elastic -np 65536 true", 2, "at most 65535"},
		{"--elastic --job-file -np 2 true", 2, "the file to write"},
		{"--elastic --job-file " + folder + "/missing/job true", 2, "a folder that you can write to"},
		{"--elastic --job-file " + hosts + " true", 2, "not a job file"},
		{"--join job --respawn 1 true", 2, "does not go with --join"},
		{"--join job --timeout 1 true", 2, "does not go with --join"},
		{"--join " + folder + "/missing true", 1, "no such file"},
		{"--join " + folder + " true", 1, "not a plain file"},
		{"--join " + hosts + " true", 1, "not a job file"},
		{"--mca key", 2, "a key and a value"},
		{"--bind-to gpu true", 2, "socket or none"},
		{"--fan-out -1 true", 2, "a whole number from 0"},
		{"-x SHMEM_SSH_FANOUT=wide -H a true", 2, "SHMEM_SSH_FANOUT"},
		{"--timeout soon true", 2, "not a time"},
		{"-x =1 true", 2, "NAME=VALUE"},
		{"--check-seed x true", 2, "whole number"},
		{"--profile -np 2 true", 2, "folder"},
		{"-np 3 --simulate-hosts 2 true", 2, "equal blocks"},
		{"--simulate-hosts 2 --host localhost true", 2, "does not go with"},
		{"--host -oProxyCommand=x true", 2, "not a host name"},
		{"--hostfile " + hosts + " true", 2, `line 2: "many"`},
		{"--hostfile " + folder + "/absent true", 2, "no such file"},
		{"--hostfile /dev/zero true", 2, "16 MiB"},
		{"-np 4 ./absent", 127, `cannot find the program "./absent"`},
		{"-np 4 " + folder, 126, "is a directory"},
		{"-np 4 " + dos, 127, "DOS line ends"},
	} {
		requireOneLine(t, shmemrun(t, strings.Fields(c.arguments)...).Run(t), c.status, c.message)
	}
}

func TestHelpAndManualListTheSameFlags(t *testing.T) {
	t.Parallel()
	assert.Contains(t, shmemrun(t, "--version").Run(t).RequireSuccess(t).Stdout, "shmemrun (goshmem) ")
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "packaging/man/shmemrun.1"))
	require.NoError(t, err)
	flags := 0
	for word := range strings.FieldsSeq(shmemrun(t, "--help").Run(t).RequireSuccess(t).Stdout) {
		if word[0] == '-' {
			flags++
			assert.Contains(t, string(manual), strings.ReplaceAll(strings.Trim(word, ","), "-", `\-`))
		}
	}
	assert.Greater(t, flags, 15)
}

func TestFlagsReachThePEs(t *testing.T) {
	t.Parallel()
	job := script(t, 2, `echo "$PE $A $B $SHMEM_CHECK $SHMEM_CHECK_SEED $SHMEM_PROFILE $SHMEM_HOST_ID $ASCEND_HOME_PATH"`,
		"--oversubscribe", "--mca", "btl", "-self", "--allow-run-as-root", "-x", "A=a b=c", "-x", "B", "--check-seed", "7",
		"--profile", "out", "--simulate-hosts=2", "--emulate-npu")
	job.Env, job.Dir = []string{"B=inherited"}, "/"
	expected := "{pe} a b=c inherited 1 7 /out simulated-{pe} " + harness.Built(t, "lib/goshmem/emulator")
	assert.ElementsMatch(t, each(2, expected), lines(job.Run(t).RequireSuccess(t).Stdout))
	assert.Equal(t, "1\n", script(t, 1, "echo $SHMEM_CHECK", "--check").Run(t).Stdout)
}

func TestBinding(t *testing.T) {
	t.Parallel()
	cpus := func(pes int, flags ...string) []string {
		return lines(script(t, pes, "env -u OMP_NUM_THREADS nproc", flags...).Run(t).RequireSuccess(t).Stdout)
	}
	all := fmt.Sprint(runtime.NumCPU())
	assert.Equal(t, []string{all}, cpus(1), "a threaded PE gets the whole machine")
	assert.Equal(t, each(runtime.NumCPU(), "1"), cpus(runtime.NumCPU()))
	assert.Equal(t, each(runtime.NumCPU()+1, all), cpus(runtime.NumCPU()+1))
	assert.Equal(t, each(2, all), cpus(2, "--bind-to", "None"))
}

func TestOutput(t *testing.T) {
	t.Parallel()
	harness.Parallel(t, "lines never interleave", func(t *testing.T) {
		for _, length := range []int{50, 5000, 200_000} {
			count := 1_000_000 / length
			code := fmt.Sprintf(`head -c 1000000 /dev/zero | tr '\0' $PE | fold -w %d; echo`, length)
			seen := map[byte]int{}
			for _, line := range lines(script(t, 4, code).Run(t).RequireSuccess(t).Stdout) {
				require.True(t, line == strings.Repeat(line[:1], length), "a line of %d bytes is mixed", len(line))
				seen[line[0]]++
			}
			assert.Equal(t, map[byte]int{'0': count, '1': count, '2': count, '3': count}, seen)
		}
	})
	harness.Parallel(t, "tags", func(t *testing.T) {
		r := script(t, 3, `echo out; printf "unended $PE" >&2`, "--tag-output").Run(t).RequireSuccess(t)
		assert.ElementsMatch(t, each(3, "[{pe}] out"), lines(r.Stdout))
		assert.ElementsMatch(t, each(3, "[{pe}] unended {pe}"), lines(r.Stderr))
	})
	harness.Parallel(t, "input goes to PE 0, and bytes stay as they are", func(t *testing.T) {
		job := script(t, 3, `[ $PE = 0 ] && cat || [ -z "$(cat)" ]`)
		job.Stdin = strings.Repeat("\x00\xff\r\nline", 50_000)
		assert.True(t, job.Stdin == job.Run(t).RequireSuccess(t).Stdout)
	})
	harness.Parallel(t, "a reader that leaves ends the job", func(t *testing.T) {
		r := harness.Command{Args: []string{"sh", "-c", `"$0" -np 2 yes | head -1`, harness.Built(t, "bin/shmemrun")}}.Run(t)
		assert.Equal(t, harness.Result{Stdout: "y\n"}, r)
	})
	harness.Parallel(t, "a full disk fails the job", func(t *testing.T) {
		r := harness.Command{Args: []string{"sh", "-c", `"$0" -np 2 echo x > /dev/full`, harness.Built(t, "bin/shmemrun")}}.Run(t)
		requireOneLine(t, r, 1, "no space left")
	})
}

// sleepers is shell code for PEs that wait for a child of their own, whose process id they print.
const sleepers = `sleep 600 & echo holding $PE $!; wait`

func TestEndings(t *testing.T) {
	t.Parallel()
	harness.Parallel(t, "the first failure gives the status", func(t *testing.T) {
		requireOneLine(t, script(t, 4, `[ $PE = 2 ] && exit 7; sleep 600`).Run(t), 7, "PE 2 exited with status 7")
	})
	harness.Parallel(t, "signals reach every PE", func(t *testing.T) {
		for _, s := range []syscall.Signal{unix.SIGINT, unix.SIGTERM} {
			r := start(t, script(t, 3, `trap 'echo got $PE; exit 0' INT TERM; `+sleepers))
			children := r.holding(t, 3)
			r.signal(t, s)
			requireOneLine(t, r.result(t), 128+int(s), unix.SignalName(s))
			assert.Subset(t, lines(r.stdout.String()), each(3, "got {pe}"))
			awaitState(t, children, 'Z')
		}
	})
	harness.Parallel(t, "nothing outlives a killed launcher", func(t *testing.T) {
		r := start(t, script(t, 3, sleepers))
		children := r.holding(t, 3)
		r.signal(t, unix.SIGKILL)
		awaitState(t, children, 'Z')
	})
	harness.Parallel(t, "nothing outlives the job", func(t *testing.T) {
		r := start(t, script(t, 2, `sleep 600 & echo holding $PE $!`))
		r.result(t).RequireSuccess(t)
		awaitState(t, r.holding(t, 2), 'Z')
	})
	harness.Parallel(t, "the job stops and goes on with the launcher", func(t *testing.T) {
		r := start(t, script(t, 2, sleepers))
		all := r.holding(t, 2)
		all[-1] = r.Process.Pid
		r.signal(t, unix.SIGTSTP)
		awaitState(t, all, 'T')
		r.signal(t, unix.SIGCONT)
		awaitState(t, all, 'S')
	})
	harness.Parallel(t, "stray bytes on the launcher's sockets", func(t *testing.T) {
		for descriptor, message := range map[string]string{"${SHMEMRUN_CONTROL%:*}": "stray bytes", "$PMI_FD": "not a supported PMI-1 command"} {
			job := harness.Job(t, 1, nil, "bash", "-c", "echo this is no protocol >&"+descriptor+"; sleep 600")
			requireOneLine(t, job.Run(t), 1, message)
		}
	})
}

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer master.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()
	code := `trap 'echo got $PE; exit' INT; test -t 1 || exit 9; [ $PE = 0 ] && printf "name? " && read name && echo hello $name; ` + sleepers
	r := start(t, script(t, 2, code), func(cmd *exec.Cmd) {
		cmd.Stdin, cmd.Stdout, cmd.SysProcAttr = terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	})
	go master.WriteTo(&r.stdout) //nolint:errcheck // it ends with the terminal
	typeIn := func(keys string) {
		_, err := master.WriteString(keys)
		require.NoError(t, err)
	}
	r.stdout.await(t, `name\? `, 1)
	typeIn("world\n")
	r.stdout.await(t, "hello world", 1)
	r.holding(t, 2)
	typeIn("\x03")
	assert.Equal(t, 130, r.result(t).Status)
	r.stdout.await(t, `got \d`, 2)
}

func TestJobs(t *testing.T) {
	t.Parallel()
	program := compileJob(t)
	harness.Parallel(t, "success is silent", func(t *testing.T) {
		for pes, command := range map[int]harness.Command{
			1:  {Args: []string{program}},
			2:  {Args: []string{harness.Built(t, "bin/oshrun"), "-n", "2", "job"}, Dir: filepath.Dir(program)},
			3:  harness.Job(t, 3, nil, program, "cycles"),
			4:  harness.Job(t, 4, nil, "--simulate-hosts", "2", program),
			5:  shmemrun(t, "--host", "localhost:2,127.0.0.1:3", program),
			24: harness.Job(t, 24, nil, program),
		} {
			r := command.Run(t)
			requireJob(t, pes, r)
			assert.Empty(t, r.Stderr)
		}
	})
	harness.Parallel(t, "a PE's child is a job of its own", func(t *testing.T) {
		r := harness.Job(t, 2, nil, program, "child").Run(t).RequireSuccess(t)
		assert.ElementsMatch(t, append(each(2, "PE {pe} of 2"), "PE 0 of 1"), lines(r.Stdout))
	})
	harness.Parallel(t, "shmem_global_exit", func(t *testing.T) {
		for _, status := range []int{0, 42} {
			r := harness.Job(t, 3, nil, program, "global-exit", fmt.Sprint(status)).Run(t)
			assert.Equal(t, status, r.Status)
			assert.Empty(t, r.Stderr)
			assert.ElementsMatch(t, each(3, "buffered {pe}"), lines(r.Stdout))
		}
	})
	harness.Parallel(t, "a PE that dies is named", func(t *testing.T) {
		requireOneLine(t, harness.Job(t, 3, nil, program, "raise", "9").Run(t), 137, "PE 2 was killed by signal 9 (SIGKILL")
		requireOneLine(t, harness.Job(t, 3, nil, program, "_exit", "5").Run(t), 5, "PE 2 exited with status 5")
		requireOneLine(t, harness.Job(t, 4, nil, "--simulate-hosts", "4", program, "_exit", "0").Run(t), 1, "PE 3 ")
		requireOneLine(t, script(t, 3, `[ $PE = 1 ] || exec `+program).Run(t), 1, "PE 1 exited without calling shmem_init")
	})
	harness.Parallel(t, "a bad setting is reported once", func(t *testing.T) {
		requireOneLine(t, harness.Job(t, 4, []string{"SHMEM_SYMMETRIC_SIZE=lots"}, program).Run(t), 1, `SHMEM_SYMMETRIC_SIZE="lots"`)
	})
	harness.Parallel(t, "SIGUSR1 reports, with no port open, and the job runs on", func(t *testing.T) {
		g := newStartFile(t)
		r := start(t, harness.Job(t, 3, nil, program, "hold", string(g)))
		pids := r.holding(t, 3)
		pids[-1] = r.Process.Pid
		for _, pid := range pids {
			assert.Empty(t, ports(t, pid))
		}
		r.signal(t, unix.SIGUSR1)
		r.stderr.await(t, `PEs? \S*2\b.*application code`, 1)
		g.open(t)
		requireJob(t, 3, r.result(t))
	})
	harness.Parallel(t, "--timeout reports and ends the job", func(t *testing.T) {
		r := script(t, 2, `[ $PE = 1 ] && exec sleep 600; exec `+program, "--timeout", "0.5").Run(t)
		assert.Equal(t, 124, r.Status)
		assert.Regexp(t, `(?s)1: in application code, before shmem_init.*--timeout of 500ms`, r.Stderr)
	})
}
