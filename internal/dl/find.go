// Package dl finds and opens the vendors' shared libraries, so that building needs none of them.
package dl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ErrMissing is the error for a library that is not installed.
var ErrMissing = errors.New("library not found")

// Spec says how to find one library.
type Spec struct {
	Name   string          // such as libhiprtc.so
	Roots  func() []string // installations, whose lib folders come before the system's
	Remedy string
}

// ROCm lists the places where ROCm may be, starting with ROCM_PATH.
func ROCm() []string {
	data := os.Getenv("XDG_DATA_HOME")
	if home, err := os.UserHomeDir(); data == "" && err == nil {
		data = filepath.Join(home, ".local", "share")
	}
	roots := []string{os.Getenv("ROCM_PATH"), "/opt/rocm", os.Getenv("CONDA_PREFIX")}
	if data != "" {
		roots = append(roots, filepath.Join(data, "hipdnn", "rocm")) // where `make rocm` installs
	}
	return roots
}

// CUDA lists the places where the CUDA toolkit may be, starting with CUDA_PATH.
func CUDA() []string {
	return []string{os.Getenv("CUDA_PATH"), os.Getenv("CUDA_HOME"), "/usr/local/cuda", os.Getenv("CONDA_PREFIX")}
}

// Find returns the library's file, without loading it.
func (s Spec) Find() (string, error) {
	var dirs []string
	if s.Roots != nil {
		for _, root := range s.Roots() {
			if root != "" {
				dirs = append(dirs, filepath.Join(root, "lib"), filepath.Join(root, "lib64"))
			}
		}
	}
	for _, dir := range slices.Concat(dirs, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), systemDirs()) {
		if !filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			continue // never the working directory by accident
		}
		// Probing for the versioned names is much faster than listing a system folder.
		for major := 15; major >= 0; major-- {
			name := strings.TrimSuffix(fmt.Sprintf("%s.%d", s.Name, major), ".0")
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return filepath.Abs(filepath.Join(dir, name))
			}
		}
	}
	return "", fmt.Errorf("%w: %s; %s", ErrMissing, s.Name, s.Remedy)
}

// systemDirs returns the folders that the dynamic linker searches.
func systemDirs() []string {
	var dirs []string
	files, _ := filepath.Glob("/etc/ld.so.conf.d/*.conf") // the pattern is valid
	for _, file := range append(files, "/etc/ld.so.conf") {
		if text, err := os.ReadFile(file); err == nil {
			for line := range strings.Lines(string(text)) {
				dirs = append(dirs, strings.TrimSpace(line))
			}
		}
	}
	return append(dirs, "/usr/lib64", "/usr/lib")
}
