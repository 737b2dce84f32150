package examples

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func TestASeparateModuleCompilesAndRunsAGraph(t *testing.T) {
	source, err := os.ReadFile("softmax/main.go")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), source, 0o600))
	testkit.NewModule(t, dir)
	assert.Contains(t, testkit.Run(t, dir, "go", "run", "."), "[0.090 0.245 0.665 0.500 0.500 0.000]")
}
