// Package seeded gives random tests a seed that changes with the commit, and prints it. Importing it seeds a package's
// property tests. The flag -rapid.seed, or else the variable RAPID_SEED, overrides the seed.
package seeded

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	_ "pgregory.net/rapid" // declares the flag, with the variable as its default
)

const flagName, variable = "rapid.seed", "RAPID_SEED"

func init() {
	isFlag := func(argument string) bool { return strings.HasPrefix(strings.TrimLeft(argument, "-"), flagName) }
	if os.Getenv(variable) != "" || slices.ContainsFunc(os.Args[1:], isFlag) {
		return
	}
	seed, origin := choose(".")
	text := strconv.FormatUint(seed, 10)
	_ = flag.Set(flagName, text)
	_ = os.Setenv(variable, text) // a test that runs its own executable again shares the seed, and prints nothing
	fmt.Printf("seed %d (%s); repeat with -%s=%[1]d\n", seed, origin, flagName)
}

// choose returns the seed for the tree that holds a folder, and where it comes from.
func choose(folder string) (seed uint64, origin string) {
	const digits = 12
	commit, err := exec.Command("git", "-C", folder, "rev-parse", "HEAD").Output()
	if err == nil && len(commit) > digits {
		seed, _ = strconv.ParseUint(string(commit[:digits]), 16, 64)
	}
	if seed == 0 {
		return 1, "git names no commit"
	}
	return seed, "from commit " + string(commit[:digits])
}

// Seed returns the seed of the property tests, for a test to pass to a program. If that is 0, which asks for a random
// one, each call gives another.
func Seed() uint64 {
	seed, _ := strconv.ParseUint(flag.Lookup(flagName).Value.String(), 10, 64)
	if seed == 0 {
		return rand.Uint64()
	}
	return seed
}
