package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

// process returns the command as a process of its own, with more in its environment.
func process(t *testing.T, environment []string, args ...string) (p *exec.Cmd, said *strings.Builder) {
	p, said = exec.CommandContext(t.Context(), os.Args[0], args...), &strings.Builder{}
	p.Env = append(append(os.Environ(), asCommand+"=1"), environment...)
	p.Stdin = strings.NewReader(transpose)
	p.Stdout = said
	p.Stderr = said
	return p, said
}

func TestProcessesShareACacheInAnyState(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HIPDNN_CACHE_DIR", dir)
	together := func(count int, environment ...string) (compiles int) {
		all := map[*exec.Cmd]*strings.Builder{}
		for range count {
			p, said := process(t, append(environment, "HIPDNN_LOG_LEVEL=info"), "verify", "-", "--device", "host")
			require.NoError(t, p.Start())
			all[p] = said
		}
		for p, said := range all {
			require.NoError(t, p.Wait(), said)
			compiles += strings.Count(said.String(), "[jit] compiled")
		}
		return compiles
	}
	assert.Positive(t, together(16))
	assert.Contains(t, succeed(t, "cache"), "entries  1\n")
	entries, err := filepath.Glob(filepath.Join(dir, "code", "*"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(entries[0], 100))
	assert.Positive(t, together(4))

	require.NoError(t, os.Chmod(filepath.Dir(entries[0]), 0o500))
	assert.Zero(t, together(2))
	require.NoError(t, os.Chmod(filepath.Dir(entries[0]), 0o700))
	assert.Equal(t, 2, together(2, "HIPDNN_CACHE_DIR=/proc/self"), "where not even root can write")
	assert.Contains(t, succeed(t, "cache", "clear", "--json"), `"entries": 0`)
}

// faultyNVRTC installs a compiler that runs a C statement when it is given work.
func faultyNVRTC(t *testing.T, statement string) (environment []string) {
	dir := t.TempDir()
	source := "#include <stdio.h>\n#include <unistd.h>\nint nvrtcCreateProgram() { " + statement + "; return 1; }\n"
	for _, name := range strings.Fields(
		"CompileProgram DestroyProgram GetProgramLogSize GetProgramLog GetCUBINSize GetCUBIN") {
		source += "int nvrtc" + name + "() { return 1; }\n"
	}
	require.NoError(t, os.Mkdir(filepath.Join(dir, "lib"), 0o700))
	testkit.Run(t, dir, testkit.Tool(t, "cc"), "-shared", "-fPIC", "-o", "lib/libnvrtc.so", "-x", "c",
		write(t, []byte(source)))
	return []string{"CUDA_PATH=" + dir, "TMPDIR=" + dir}
}

func TestACrashInTheCompilerIsAnErrorThatKeepsItsSource(t *testing.T) {
	p, said := process(t, faultyNVRTC(t, "*(volatile int*)0 = 1"), "compile", "-", "--arch", "sm_90", "-o", "-")
	require.Error(t, p.Run())
	assert.Equal(t, exitFailed, p.ProcessState.ExitCode())
	kept := regexp.MustCompile(`the compiler crashed .*; its source is kept in (\S+)`).FindStringSubmatch(said.String())
	require.NotNil(t, kept, said)
	assert.Equal(t, succeed(t, "dump", "-", "--arch", "sm_90", "--stage", "hip"), string(read(t, kept[1])))
}

func TestAnInterruptStopsTheCompilers(t *testing.T) {
	// Each compiler records its process, and never ends.
	for _, arch := range []string{"sm_90", "host"} {
		dir := t.TempDir()
		mark, script := filepath.Join(dir, "pid"), filepath.Join(dir, "cxx")
		require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\nsleep 600 &\necho $! > \"$MARK\"\nwait\n"), 0o700))
		environment := faultyNVRTC(t,
			`extern char* getenv(const char*); if (chdir(getenv("TMPDIR")) == 0) fopen("comgr-1", "w");
			FILE* f = fopen(getenv("MARK"), "w"); fprintf(f, "%d\n", getpid()); fclose(f); sleep(600)`)
		p, _ := process(t, append(environment, "CXX="+script, "MARK="+mark, "TMPDIR="+dir), "compile", "-", "--arch",
			arch, "-o", filepath.Join(dir, "plan"))
		require.NoError(t, p.Start())
		require.Eventually(t, func() bool {
			info, err := os.Stat(mark)
			return err == nil && info.Size() > 0
		}, time.Minute, 10*time.Millisecond)
		require.NoError(t, p.Process.Signal(syscall.SIGTERM))
		require.ErrorContains(t, p.Wait(), "signal: terminated")
		state := filepath.Join("/proc", strings.TrimSpace(string(read(t, mark))), "stat")
		assert.Eventually(t, func() bool {
			text, err := os.ReadFile(state)
			return err != nil || strings.Contains(string(text), ") Z")
		}, time.Minute, 10*time.Millisecond)
		left, err := filepath.Glob(filepath.Join(dir, "*"))
		require.NoError(t, err)
		assert.Equal(t, []string{script, mark}, left)
	}
}
