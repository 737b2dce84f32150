package testkit

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

//go:embed standin/amdhip64.c
var standInSource []byte

// StandInStream is the stream of the stand-in's first GPU. Those of the others follow it.
const StandInStream = 256

// StandIn builds a libamdhip64 that needs no GPU, and returns the variables under which a process starts with it
// loaded. Each GPU is described as in "host:gfx942,304,8"; see standin/amdhip64.c.
func StandIn(t testing.TB, gpus ...string) []string {
	t.Helper()
	const soname = "libamdhip64.so.6"
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "amdhip64.c"), standInSource, 0o600))
	Run(t, dir, "cc", "-shared", "-fPIC", "-Wl,-soname,"+soname, "-o", soname, "amdhip64.c", "-ldl")
	return []string{
		"LD_PRELOAD=" + filepath.Join(dir, soname), "STANDIN_GPUS=" + strings.Join(gpus, " "),
		"MALLOC_PERTURB_=165", // so that freed memory changes
	}
}

// OnStandIn reports whether the calling test runs on the stand-in. If it does not, OnStandIn runs it again in a process
// that does, and the caller has nothing left to do.
func OnStandIn(t *testing.T, gpus ...string) bool {
	t.Helper()
	if os.Getenv("STANDIN_GPUS") != "" {
		return true
	}
	out, err := Again(t, StandIn(t, gpus...)...)
	require.NoError(t, err, out)
	require.Contains(t, out, "--- PASS: "+t.Name())
	return false
}
