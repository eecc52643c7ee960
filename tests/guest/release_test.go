package guest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// makeWith runs make with a stand-in for Go, which names a release and fails at anything else.
func makeWith(t *testing.T, release string, arguments ...string) harness.Result {
	t.Helper()
	folder := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\n[ \"$*\" = 'env GOVERSION' ] && exec echo '%s'\necho \"go $1 was run\" >&2\nexit 1\n", release)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "go"), []byte(script), 0o700))
	words := append([]string{"make", "GO=" + folder + "/go", "BUILD=" + folder + "/build"}, arguments...)
	return harness.Command{Args: words, Dir: harness.Root(), Env: []string{"MAKEFLAGS=", "MAKELEVEL=", "ALLOW_UNTESTED_GO="}}.Run(t)
}

func testedRelease(t *testing.T) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^TESTED_GO := .*?(\S+)$`).FindStringSubmatch(harness.Read(t, harness.Root(), "capi/guest/runtime.mk"))
	require.NotNil(t, match)
	return match[1]
}

func TestBuildRefusesAnUntestedGo(t *testing.T) {
	tested := "go" + testedRelease(t)
	for _, release := range []string{"go1.999.0", "go1.25.3", tested + "0.1", tested + "rc1", "devel go1.999-0123abc"} {
		for _, goal := range []string{"all", "-j4", "commands", "manual"} {
			result := makeWith(t, release, goal)
			require.NotZero(t, result.Status)
			require.Regexp(t, `^[^\n]*tested with Go [^\n]*ALLOW_UNTESTED_GO=1[^\n]*\n$`, result.Stderr, "%s %s", release, goal)
		}
	}
	require.Contains(t, makeWith(t, "go1.999.0", "ALLOW_UNTESTED_GO=0").Stderr, "not with go1.999.0")
	require.Contains(t, makeWith(t, "go1.999.0", "ALLOW_UNTESTED_GO=1").Stderr, "go build was run")
	for _, release := range []string{tested + ".0", tested + ".99", tested + ".1 X:nodwarf5", tested + ".1-X:nodwarf5"} {
		require.Contains(t, makeWith(t, release).Stderr, "go build was run", release)
	}
	makeWith(t, "go1.999.0", "clean").RequireSuccess(t)
}

func TestPackagingNamesTheTestedGo(t *testing.T) {
	release := regexp.QuoteMeta(testedRelease(t))
	for path, pattern := range map[string]string{
		"README.md":       `Go ` + release + `\b`,
		"docs/install.md": `Go ` + release + `\b`,
		"packaging/spack/spack_repo/goshmem/packages/goshmem/package.py": `"go@([\d.]+:)?` + release + `"`,
	} {
		require.True(t, regexp.MustCompile(pattern).MatchString(harness.Read(t, harness.Root(), path)), "%s lacks %s", path, pattern)
	}
}
