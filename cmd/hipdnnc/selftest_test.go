package main

import (
	"os"
	"path/filepath"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/version"
	"hipdnn/internal/driver/selftest"
	"hipdnn/test/testkit"
)

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^hipdnnc version \d+\.\d+\.\d+ \(.*go1\.`, succeed(t, "version"))
	assert.Equal(t, succeed(t, "version"), succeed(t, "--version"))
	for _, path := range []string{"../../pyproject.toml", "../../capi/hipdnn_go.pc"} {
		assert.Contains(t, string(read(t, path)), version.Number)
	}
}

func TestSelftestPassesOnTheHost(t *testing.T) {
	testkit.Slow(t)
	var report selftest.Report
	require.NoError(t, json.Unmarshal([]byte(succeed(t, "selftest", "--device", "host", "--json")), &report))
	assert.Len(t, report.Checks, len(selftest.Families)+3)
	assert.True(t, report.Passed)
}

// sabotage is a C++ compiler that makes one kernel do nothing, one fault, and one hang.
const sabotage = `#!/bin/sh
sed -e '/void map_kernel0/,/) {$/s/) {$/) { return;/' \
    -e '/void stencil_kernel0/,/) {$/s/) {$/) { *(volatile int*)8 = 1;/' \
    -e '/void transpose_kernel0/,/) {$/s/) {$/) { for (volatile int i = 0;; i = 0) sleep(1);/' \
    -e '1i extern "C" unsigned sleep(unsigned);' | c++ "$@"
`

func TestSelftestReportsPlantedFaultsAndGoesOn(t *testing.T) {
	testkit.Slow(t)
	compiler := filepath.Join(t.TempDir(), "cxx")
	require.NoError(t, os.WriteFile(compiler, []byte(sabotage), 0o700))
	p, said := process(t, append(testkit.StandIn(t, "host,4,0"), "CXX="+compiler), "selftest", "--timeout", "15s")
	require.ErrorContains(t, p.Run(), "exit status 1")
	report := said.String()
	assert.Regexp(t, `\nhip:0 +Stand-in, host, 4 compute units`, report)
	assert.Regexp(t, `\nFAIL  map, hip +verification failed`, report)
	assert.Regexp(t, `\nFAIL  stencil, hip +its process ended`, report)
	assert.Regexp(t, `\nFAIL  transpose, hip +it hangs`, report)
	assert.Regexp(t, `\nok    attention gradient, hip`, report)
	assert.Contains(t, report, "\nFAILED: 3 of ")
}

func TestSelftestFailsOnAnUnknownChip(t *testing.T) {
	p, said := process(t, testkit.StandIn(t, "gfx906,60,0"), "selftest")
	require.ErrorContains(t, p.Run(), "exit status 1")
	assert.Regexp(t, `FAIL  open the device +unknown chip "gfx906"`, said.String())
}
