package ascend

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"goshmem/tests/harness"
)

func TestWhatABindingNeeds(t *testing.T) {
	t.Parallel()
	program := compile(t, "binding.cpp", "--cann", "-std=c++17", "-Wl,--no-as-needed", "-lshmem_utils", "-l:aclshmem_bootstrap_config_store.so")
	loaded := harness.Command{Args: []string{"ldd", program}}.Run(t).Stdout
	assert.Regexp(t, `libshmem_utils\.so => /`, loaded)
	assert.Regexp(t, `aclshmem_bootstrap_config_store\.so => /`, loaded)

	output := pass(t, 2, nil, program).Stdout
	const integers = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 char"
	assert.Equal(t, strings.Fields("float double "+integers), captures(` p:(\w+)`, output))
	assert.Equal(t, strings.Fields("float "+integers), captures(` wait:(\w+)`, output))
	assert.Equal(t, strings.Fields("8 16 32 64 128"), captures(` put:(\w+)`, output))
}
