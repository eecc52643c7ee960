package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const cannHeadersOption = "--cann-headers"

// findCANNHeaders returns the root of a copy of CANN SHMEM: the folder itself, as in a checkout, or its subfolder shmem, as
// in SHMEM_HOME_PATH.
func findCANNHeaders(folder string) (string, error) {
	if folder == "" {
		return "", errors.New(cannHeadersOption + " needs an argument. Write " + cannHeadersOption + "=FOLDER, with a checkout or installation of CANN SHMEM")
	}
	for _, root := range []string{folder, filepath.Join(folder, "shmem")} {
		if exists(root, "include/device/shmem_def.h") && exists(root, "src/device") {
			return filepath.Abs(root)
		}
	}
	return "", fmt.Errorf("%s=%s lacks include/device/shmem_def.h or src/device. Name the top folder of a checkout or installation of CANN SHMEM",
		cannHeadersOption, folder)
}

func exists(root, name string) bool {
	_, err := os.Stat(filepath.Join(root, name))
	return err == nil
}

// cannIncludeFolders includes those under src, because the device routines are inline and their bodies lie there.
func cannIncludeFolders(root string) (folders []string) {
	for _, name := range []string{"include", "src/device", "src/device_simt", "src"} {
		folders = append(folders, filepath.Join(root, name))
	}
	return folders
}
