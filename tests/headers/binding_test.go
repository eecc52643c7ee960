package headers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

// The wrapper builds a module as setuptools has it do, and Python loads that with no help in finding the library.
func TestModuleOfABinding(t *testing.T) {
	t.Parallel()
	module := harness.Compile(t, "testdata/binding.c", "-shared", "-fPIC")
	python := harness.Need(t, "python3", "python3")
	job := harness.Job(t, 2, []string{"LD_LIBRARY_PATH="}, python, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).run()", module)
	assert.Equal(t, harness.Result{Stdout: strings.Repeat("2 PEs, sum 2, world 1, header 1\n", 2)}, job.Run(t))
}
