package jit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/target"
	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// countingCompiler stands a script in for the C++ compiler. It returns how often that has run.
func countingCompiler(t *testing.T) (script string, runs func() int) {
	dir := t.TempDir()
	script = filepath.Join(dir, "cxx")
	require.NoError(t, os.WriteFile(script,
		[]byte("#!/bin/sh\nprintf x >> \"$0.runs\"\nwhile [ \"$1\" != -o ]; do shift; done\ncat > \"$2\"\n"), 0o700))
	t.Setenv("CXX", script)
	t.Setenv("HIPDNN_CACHE_DIR", dir)
	return script, func() int {
		marks, err := os.ReadFile(script + ".runs")
		require.NoError(t, err)
		return len(marks)
	}
}

func compile(t *testing.T, arch, source string) string {
	t.Helper()
	c, err := New(arch, HIP)
	require.NoError(t, err)
	code, err := c.Compile(t.Context(), source, nil)
	require.NoError(t, err)
	return string(code)
}

func TestTheCacheIsKeyedByAllThatAffectsTheCode(t *testing.T) {
	script, runs := countingCompiler(t)
	assert.Equal(t, compile(t, "host", "one"), compile(t, "host", "one"))
	assert.Equal(t, 1, runs())

	compile(t, "host", "two")
	compile(t, "host:gfx90a", "one")
	compile(t, "host:gfx942", "one")
	assert.Equal(t, 4, runs())

	text, err := os.ReadFile(script)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(script, append(text, "# a new version\n"...), 0o700))
	compile(t, "host", "one")
	t.Setenv("CXX", script+" -DOTHER")
	compile(t, "host", "one")
	assert.Equal(t, 6, runs())
}

func TestADamagedOrUnusableCacheDoesNoHarm(t *testing.T) {
	script, runs := countingCompiler(t)
	want := compile(t, "host", "one")
	entries, err := filepath.Glob(filepath.Join(filepath.Dir(script), "code", "*"))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	whole, err := os.ReadFile(entries[0])
	require.NoError(t, err)
	for i, damaged := range [][]byte{nil, whole[:len(whole)-1], append([]byte("x"), whole[1:]...)} {
		require.NoError(t, os.WriteFile(entries[0], damaged, 0o600))
		assert.Equal(t, want, compile(t, "host", "one"))
		assert.Equal(t, want, compile(t, "host", "one"))
		assert.Equal(t, i+2, runs())
	}
	t.Setenv("HIPDNN_CACHE_DIR", script) // not a folder
	assert.Equal(t, want, compile(t, "host", "one"))
}

func TestACrashOfTheHostsOptimiserIsWorkedAround(t *testing.T) {
	script, runs := countingCompiler(t)
	text, err := os.ReadFile(script)
	require.NoError(t, err)
	crash := `case "$*" in *-O1) ;; *) echo "kernels.hip:1:1: internal compiler error"; exit 1;; esac; while`
	require.NoError(t, os.WriteFile(script, []byte(strings.Replace(string(text), "while", crash, 1)), 0o700))
	assert.Contains(t, compile(t, "host", "the source"), "the source")
	assert.Equal(t, 2, runs())
}

func TestAMissingCompilerNamesTheRemedy(t *testing.T) {
	t.Setenv("CXX", "no-such-compiler")
	_, err := New("host", HIP)
	require.ErrorIs(t, err, ErrMissing)
	assert.ErrorContains(t, err, "or set CXX")
}

func TestCompileErrorsCarryTheLog(t *testing.T) {
	for _, arch := range []string{"host", "gfx942"} {
		t.Run(arch, func(t *testing.T) {
			if arch != "host" {
				testkit.NeedHipRTC(t)
			}
			c, err := New(arch, HIP)
			require.NoError(t, err)
			_, err = c.Compile(t.Context(), "#error on purpose\n", nil)
			assert.ErrorContains(t, err, "on purpose")
		})
	}
}

func TestAChipThatHipRTCLacksIsRefusedBeforeItCrashes(t *testing.T) {
	testkit.NeedHipRTC(t)
	c, err := New("gfx942", HIP)
	require.NoError(t, err)
	c.chip.Name, c.options[0] = "gfx9999", "--offload-arch=gfx9999"
	_, err = c.Compile(t.Context(), "", nil)
	assert.ErrorIs(t, err, target.ErrUnknown)
}
