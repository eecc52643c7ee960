package diag

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlainName(t *testing.T) {
	for symbol, name := range map[string]string{
		"flag": "flag", "flag2": "flag2", "flag.3": "flag", "_ZL5flag2": "flag2", "_ZZ4mainE4flag": "flag", "_ZZ4mainE4flag_0": "flag",
		"_ZN2ns4lockE": "lock", "_ZN12_GLOBAL__N_14anonE": "anon", "_ZZN4Grid4stepEPdiE4done": "done", "_Z4zeroIlE": "_Z4zeroIlE", "_Z99": "_Z99",
	} {
		assert.Equal(t, name, plainName(symbol))
	}
}
