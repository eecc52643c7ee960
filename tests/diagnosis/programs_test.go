package diagnosis

import (
	"strconv"
	"testing"

	"goshmem/tests/harness"
)

const otherProgram = ", which is not symmetric because the PEs run different programs: this one's executable is not that of PE 0. " +
	"Use memory from shmem_malloc. Called at programs.c:*."

var refusals = map[string]string{
	"get":          "shmem_long_g: PE 2: source is a global variable (&first)",
	"put":          "shmem_long_put: PE 2: dest is a global variable (&first)",
	"atomic":       "shmem_long_atomic_inc: PE 2: the target is a global variable (&first)",
	"signal_only":  "shmem_long_put_signal: PE 2: sig_addr is a global variable (&signal_word)",
	"get_constant": "shmem_long_g: PE 2: source is a constant",
	"take_lock":    "shmem_set_lock: PE 2: lock is a global variable (&lock)",
	"reduce":       "shmem_long_sum_reduce: PE 2: source is a global variable (&first)",
	"active_set":   "shmem_barrier: PE 2: pSync is a global variable (&psync)",
}

// runTwo runs a case with one program on PE 0 and another on the rest.
func (r route) runTwo(t *testing.T, first, rest, name string) harness.Result {
	t.Helper()
	return harness.Job(t, 1, r.env, first, name, ":", "-np", strconv.Itoa(pes-1), rest, name).Run(t)
}

func TestDifferentPrograms(t *testing.T) {
	t.Parallel()
	plain, swapped := compile(t, "programs.c"), compile(t, "programs.c", "-DSWAPPED")
	for name, refusal := range refusals {
		onEachRoute(t, name, func(t *testing.T, r route) {
			requireMessage(t, r.runTwo(t, swapped, plain, name), refusal+otherProgram)
		})
	}
	onEachRoute(t, "legal_heap", func(t *testing.T, r route) { requireSilentSuccess(t, r.runTwo(t, swapped, plain, "legal_heap")) })
	harness.Parallel(t, "each names its own variables", func(t *testing.T) {
		requireMessage(t, mapped.with("SHMEM_TIMEOUT=1.5").runTwo(t, swapped, plain, "stuck"), "* SHMEM_TIMEOUT=1.5 seconds.\n"+
			"  PE 0: in shmem_long_wait_until *: waiting for the value at &first to be == 7; it is 1\n"+
			"  PEs 1-3: in shmem_long_wait_until *: waiting for the value at &second to be == 7; it is 2")
	})
}

func TestWhatCountsAsOneProgram(t *testing.T) {
	t.Parallel()
	const noID, same, different = "-Wl,--build-id=none", "legal_one_program", "legal_globals_within_a_program"
	plain, unmarked := compile(t, "programs.c"), compile(t, "programs.c", noID)
	for name, c := range map[string]struct {
		flags      []string
		rest, want string
	}{
		"other order":              {[]string{"-DSWAPPED"}, plain, different},
		"other size":               {[]string{"-DPADDED"}, plain, different},
		"other order, no build id": {[]string{"-DSWAPPED", noID}, unmarked, different},
		"a copy, no build id":      {[]string{noID}, unmarked, same},
		"stripped":                 {[]string{"-s"}, plain, same},
		"built in another folder":  {[]string{"-fdebug-prefix-map=/=/elsewhere/"}, plain, same},
	} {
		harness.Parallel(t, name, func(t *testing.T) {
			first := compile(t, "programs.c", c.flags...)
			for _, r := range []route{mapped, tcp} {
				requireSilentSuccess(t, r.runTwo(t, first, c.rest, c.want))
			}
		})
	}
}
