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

// Library says how to find one of a vendor's libraries.
type Library struct {
	Name     string   // such as libhiprtc
	Versions []string // the endings of its sonames, the newest first
	// Beside is the runtime that this library belongs to. If that is loaded, its folder is searched first.
	Beside *Library
	// Roots names the variables in which a user points at an installation.
	Roots []string
	// Usual lists where the vendor's installers put it, out of the dynamic linker's sight.
	Usual  func() []string
	Remedy string
}

// Find returns the library's file. A process must not hold two copies, so one that is loaded already comes first.
// Then come the folder of its runtime, the user's choice, the dynamic linker's, and the usual folders.
func (l *Library) Find() (string, error) {
	if path := l.Loaded(); path != "" {
		return path, nil
	}
	if path := l.In(l.chosenFolders()...); path != "" {
		return path, nil
	}
	for _, soname := range l.sonames() {
		if path := locate(soname); path != "" {
			return path, nil
		}
	}
	if l.Usual != nil {
		if path := l.In(l.Usual()...); path != "" {
			return path, nil
		}
	}
	return "", fmt.Errorf("%w: %s.so; %s", ErrMissing, l.Name, l.Remedy)
}

// Loaded returns the file of the copy that the process holds, or the empty path.
func (l *Library) Loaded() string {
	for _, path := range loadedFiles() {
		// Python's wheels rename the libraries that they bundle, as in libamdhip64-1a2b3c4d.so.6.
		stem, _, _ := strings.Cut(filepath.Base(path), ".so")
		hash, found := strings.CutPrefix(stem, l.Name)
		if found && (hash == "" || hash[0] == '-' && strings.Trim(hash[1:], "0123456789abcdef") == "") {
			return path
		}
	}
	return ""
}

// In returns the library's file in the first of some folders that holds it, or the empty path.
func (l *Library) In(folders ...string) string {
	for _, folder := range folders {
		for _, soname := range l.sonames() {
			path, err := filepath.Abs(filepath.Join(folder, soname))
			if _, missing := os.Stat(path); err == nil && missing == nil {
				return path
			}
		}
	}
	return ""
}

func (l *Library) sonames() []string {
	var names []string
	for _, version := range l.Versions {
		names = append(names, l.Name+".so."+version)
	}
	return append(names, l.Name+".so")
}

func (l *Library) chosenFolders() []string {
	var folders []string
	if l.Beside != nil {
		if runtime := l.Beside.Loaded(); runtime != "" {
			folders = append(folders, filepath.Dir(runtime))
		}
	}
	for _, variable := range l.Roots {
		folders = slices.Concat(folders, libFolders(os.Getenv(variable)))
	}
	return folders
}

// libFolders returns the folders in which some installations keep their libraries. It passes over empty paths.
func libFolders(roots ...string) []string {
	var folders []string
	for _, root := range roots {
		if root != "" {
			folders = append(folders, filepath.Join(root, "lib"), filepath.Join(root, "lib64"))
		}
	}
	return folders
}
