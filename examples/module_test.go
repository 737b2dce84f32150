package examples

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// It follows the README's steps for depending on a clone.
func TestASeparateModuleCompilesAndRunsAGraph(t *testing.T) {
	clone, err := filepath.Abs("..")
	require.NoError(t, err)
	source, err := os.ReadFile("softmax/main.go")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), source, 0o600))
	goCommand := func(args ...string) string {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir = dir
		out, err := command.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	goCommand("mod", "init", "example.com/user")
	goCommand("mod", "edit", "-require=hipdnn@v0.0.0", "-replace=hipdnn="+clone)
	goCommand("mod", "tidy")
	assert.Contains(t, goCommand("run", "."), "[0.090 0.245 0.665 0.500 0.500 0.000]")
}
