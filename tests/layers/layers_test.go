// Package layers keeps the tree's imports running one way.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"goshmem/tests/harness"
)

// sources returns the text of each Go file below a folder, by its path in the tree. Tests and their contracts are left out.
func sources(t *testing.T, folder string) map[string][]byte {
	t.Helper()
	tree, texts := os.DirFS(harness.Root()), map[string][]byte{}
	require.NoError(t, fs.WalkDir(tree, folder, func(name string, _ fs.DirEntry, err error) error {
		isTest := strings.HasSuffix(name, "_test.go") || strings.HasSuffix(path.Dir(name), "test")
		if err == nil && path.Ext(name) == ".go" && !isTest {
			texts[name], err = fs.ReadFile(tree, name)
		}
		return err
	}))
	require.NotEmpty(t, texts)
	return texts
}

// allowedImports has, for a folder, what it may import from this module. The rule of the innermost folder counts.
var allowedImports = map[string]string{
	"capi":          `capi/.*|impl|impl/.*|ascend|cuda|cuda/gpu`,
	"capi/instance": `capi/guest|impl|impl/.*`,
	"capi/shmem":    `capi/instance|impl|impl/.*`,
	"capi/cann":     `capi/instance|impl|impl/.*|ascend`,
	"capi/devices":  `capi/instance|impl|impl/.*|ascend|cuda`,
	"capi/nvshmem":  `capi/instance|impl|impl/.*|cuda|cuda/gpu`,
	"cmd":           `cmd/internal/.*|impl/.*|ascend|cuda|cuda/emulator/rewrite`,
	"ascend":        `ascend/internal/.*|impl/(device|device/engine|agree|diag|config|memory|system)`,
	"cuda":          `cuda/internal/.*|impl/(device|device/engine|agree|diag|config|memory|system|transport/shm)`,
	"cuda/gpu":      `cuda|cuda/kernels|impl|impl/.*`,
	"cuda/kernels":  ``,
	"cuda/emulator": ``,
	"impl":          `impl/.*`,
	"impl/device":   `impl/(device|device/engine|agree|diag|wait|config|memory)`,
}

func allowedIn(folder string) string {
	if allowed, ok := allowedImports[folder]; ok {
		return allowed
	}
	return allowedIn(path.Dir(folder))
}

func TestImportsRunOneWay(t *testing.T) {
	for _, folder := range []string{"capi", "cmd", "ascend", "cuda", "impl"} {
		for name, text := range sources(t, folder) {
			file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
			require.NoError(t, err)
			for _, spec := range file.Imports {
				if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "goshmem/"); ours {
					assert.Regexp(t, "^("+allowedIn(path.Dir(name))+")$", imported, "an import of %s", name)
				}
			}
		}
	}
}

// Only the list of settings may, since that is one list for the whole library.
func TestTheCoreNamesNoVendor(t *testing.T) {
	vendor := regexp.MustCompile(`(?i)\b(ascend(\b|_|cl)|huawei|cann\b|npus?\b|aclrt|nvidia|nvshmem|cuda)`)
	for name, text := range sources(t, "impl") {
		if path.Dir(name) != "impl/config" {
			assert.Empty(t, string(vendor.Find(text)), name)
		}
	}
}

func TestTheRegistryNamesNoFrontEnd(t *testing.T) {
	frontEnd := regexp.MustCompile(`(?i)cann\b|aclshmem|ascend|nvshmem|cuda|openshmem|shmem_[a-z]`)
	for name, text := range sources(t, "capi/instance") {
		assert.Empty(t, string(frontEnd.Find(text)), name)
	}
}

// The generator of the settings' page is a command of its own.
func TestNothingBelowTheBoundaryExits(t *testing.T) {
	exit := regexp.MustCompile(`\b(os|unix|syscall)\.Exit\(|\blog\.(Fatal|Panic)|runtime\.Goexit|\bC\._?exit\(`)
	for _, folder := range []string{"impl", "ascend", "cuda"} {
		for name, text := range sources(t, folder) {
			if path.Dir(name) != "impl/config/gen" {
				assert.Empty(t, string(exit.Find(text)), name)
			}
		}
	}
}

// See package pages.
func TestPagesLeaveOnlyThroughTheCLibrary(t *testing.T) {
	direct := regexp.MustCompile(`\b(unix|syscall)\.(Munmap|Mremap|SYS_MUNMAP|SYS_MREMAP|SYS_MADVISE|MADV_REMOVE|MADV_DONTNEED|MADV_FREE)`)
	for _, folder := range []string{"capi", "impl", "ascend", "cuda"} {
		for name, text := range sources(t, folder) {
			assert.Empty(t, string(direct.Find(text)), name)
		}
	}
}
