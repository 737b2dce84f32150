// Package testkit holds what the tests of several packages share.
package testkit

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/dl"
)

// AMDChips are the chips that every change is compiled for and emulated on.
var AMDChips = []string{"gfx90a", "gfx942", "gfx1100", "gfx1201"}

var update = flag.Bool("update", false, "rewrite golden files")

// Main runs a package's tests with a cache of their own.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "hipdnn-test-")
	if err == nil {
		record := filepath.Join(dir, "tuning.json")
		err = errors.Join(os.Setenv("HIPDNN_CACHE_DIR", dir), os.Setenv("HIPDNN_TUNING_FILE", record),
			os.WriteFile(record, nil, 0o600))
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	if seed := os.Getenv("HIPDNN_TEST_SEED"); m.Run() != 0 && seed != "" {
		fmt.Printf("The cases were sampled with HIPDNN_TEST_SEED=%s\n", seed)
	}
}

// Devices returns the devices to check results on: HIPDNN_TEST_DEVICES, or the host and each kind of emulated
// chip. The suffix /llvm asks for that back end.
func Devices() []string {
	if list := os.Getenv("HIPDNN_TEST_DEVICES"); list != "" {
		return strings.Split(list, ",")
	}
	devices := []string{"host", "host:sm_90"}
	for _, chip := range AMDChips {
		devices = append(devices, "host:"+chip, "host:"+chip+"/llvm")
	}
	return devices
}

// Seed chooses the cases that are sampled. It is HIPDNN_TEST_SEED, which .ci/run takes from the commit, or else 0.
func Seed() uint64 { return uint64(crc32.ChecksumIEEE([]byte(os.Getenv("HIPDNN_TEST_SEED")))) }

// Turn reports whether a case runs on the device or back end with a number, if it is to run on one in so many.
// The choice changes with the [Seed]. With HIPDNN_TEST_EVERY or HIPDNN_TEST_DEVICES set, every case runs on each.
func Turn(name string, number, of int) bool {
	if os.Getenv("HIPDNN_TEST_EVERY") != "" || os.Getenv("HIPDNN_TEST_DEVICES") != "" {
		return true
	}
	if of%2 == 0 {
		number += number / of // the back ends alternate, and an even step would keep to one
	}
	return (int(crc32.ChecksumIEEE([]byte(name)))+int(Seed())+number)%of == 0
}

// Tool is [Need] for a program, and returns the first of its names that is installed.
func Tool(t testing.TB, names ...string) (path string) {
	t.Helper()
	var err error
	for _, name := range names {
		if path, err = exec.LookPath(name); err == nil {
			break
		}
	}
	Need(t, err)
	return path
}

// Python is [Need] for an interpreter with some modules: HIPDNN_TEST_PYTHON, or python3.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	python := cmp.Or(os.Getenv("HIPDNN_TEST_PYTHON"), "python3")
	for _, module := range modules {
		if exec.CommandContext(t.Context(), python, "-c",
			"import sys, importlib.util as u; sys.exit(not u.find_spec(sys.argv[1]))", module).Run() != nil {
			Need(t, fmt.Errorf("%s lacks %s; set HIPDNN_TEST_PYTHON", python, module))
		}
	}
	return python
}

// Run runs a program that must succeed, and returns what it printed.
func Run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s %v\n%s", program, args, out)
	return string(out)
}

// Again runs the calling test in a new process with more variables in its environment, and returns what that printed.
func Again(t testing.TB, variables ...string) (string, error) {
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=0", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variables...)
	out, err := again.CombinedOutput()
	return string(out), err
}

// NewModule makes dir a Go module named user that depends on this clone, by the README's steps.
func NewModule(t testing.TB, dir string) {
	t.Helper()
	clone := filepath.Dir(strings.TrimSpace(Run(t, ".", "go", "env", "GOMOD")))
	Run(t, dir, "go", "mod", "init", "user")
	Run(t, dir, "go", "mod", "edit", "-require=hipdnn@v0.0.0", "-replace=hipdnn="+clone)
	Run(t, dir, "go", "mod", "tidy")
}

// Need skips a test for want of a tool, or fails it where HIPDNN_TEST_ALL says that every tool is installed.
func Need(t testing.TB, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("HIPDNN_TEST_ALL") != "" {
		t.Fatal(missing)
	} else if missing != nil {
		t.Skip(missing)
	}
}

// NeedHipRTC is [Need] for hipRTC.
func NeedHipRTC(t testing.TB) {
	t.Helper()
	_, err := dl.HipRTC.Find()
	Need(t, err)
}

// Corpus returns upstream's graph files, from the folder that HIPDNN_CORPUS names.
func Corpus(t testing.TB) []string {
	t.Helper()
	dir := os.Getenv("HIPDNN_CORPUS")
	if dir == "" {
		t.Skip("set HIPDNN_CORPUS to a folder of hipDNN's sample graphs")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths, "no graphs in %s", dir)
	return paths
}

// Record compares the lines of what is promised with a file. `go test -update` adds the new ones, but never drops one.
func Record(t testing.TB, path string, lines []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
	}
	require.Empty(t, without(recorded, lines), "programs may rely on these lines of %s", path)
	Golden(t, path, strings.Join(slices.Compact(slices.Sorted(slices.Values(lines))), "\n")+"\n")
}

// Golden compares text with a file, which `go test -update` rewrites.
func Golden(t testing.TB, path, got string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o666))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "if the change is intended, run the test with -update")
}

// Thorough reports whether to run all that CI has time for, and not only what `make test` does.
func Thorough() bool { return os.Getenv("HIPDNN_TEST_THOROUGH") != "" }

// Slow skips a test unless the run is [Thorough]. That keeps `make test` under five minutes on two cores.
func Slow(t testing.TB) {
	t.Helper()
	if !Thorough() {
		t.Skip("set HIPDNN_TEST_THOROUGH=1, as .ci/run does")
	}
}
