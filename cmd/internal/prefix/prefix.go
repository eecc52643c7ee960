// Package prefix locates the tree that a command belongs to, wherever that has been moved.
package prefix

import (
	"fmt"
	"os"
	"path/filepath"
)

// Find returns the folder that holds bin, lib and include.
func Find() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot locate this installation: %w", err)
	}
	return filepath.Dir(filepath.Dir(executable)), nil
}

// Emulator returns the folder that stands in for a CANN installation.
func Emulator() (string, error) {
	root, err := Find()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(root, "lib", "goshmem", "emulator")
	if _, err := os.Stat(filepath.Join(folder, "lib64")); err != nil {
		return "", fmt.Errorf("--emulate-npu: this installation has no emulator in %s", folder)
	}
	return folder, nil
}
