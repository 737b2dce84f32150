package logging

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, []byte("earlier\n"), 0o600))
	Set(open("INFO", path))
	defer Set(nil)
	Printf(zap.DebugLevel, "jit", "hidden")
	Printf(zap.WarnLevel, "jit", "name %s", "100%d\nfake")
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	const head = `\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}\] \[tid \d+\] `
	assert.Regexp(t, `^earlier\n`+head+`\[info\] \[hipdnn\] System Information: \{.*\}\n`+head+
		`\[warn\] \[jit\] name 100%d\\nfake\n$`, string(text))
}

func TestOffCostsNothing(t *testing.T) {
	Set(open("", ""))
	defer Set(nil)
	assert.Zero(t, testing.AllocsPerRun(10, func() { Printf(zap.ErrorLevel, "jit", "name %s", "x") }))
}
