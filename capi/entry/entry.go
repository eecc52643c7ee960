// Package entry holds the generated entry points and their direct path. It imports nothing, so its long compilation
// stays cached while the Go changes.
package entry

/*
#cgo CFLAGS: -std=gnu11 -g1 -D_GNU_SOURCE -fno-plt -Wall -Wextra -Werror -Wno-unused-parameter -Wframe-larger-than=5120
// Generic tuning clears the structs of arguments with a string instruction, which takes 20 ns to start.
#cgo amd64 CFLAGS: -mtune=skylake
#cgo LDFLAGS: -Wl,--unresolved-symbols=ignore-in-object-files
*/
import "C"
