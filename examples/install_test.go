package examples

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/test/testkit"
)

// The address in the manual leads nowhere, so git is told to take a local repository for it.
const address = "git.invalid/team/hipdnn"

// serveTheProject commits the files as they are now to a new repository, under the tag that the manual names.
func serveTheProject(t *testing.T) {
	git, repository := testkit.Tool(t, "git"), filepath.Join(t.TempDir(), "hipdnn.git")
	testkit.Run(t, ".", git, "init", "-q", "--bare", repository)
	for _, command := range []string{"add -A", "commit -qm snapshot", "tag some-revision"} {
		testkit.Run(t, "..", git, append([]string{
			"--git-dir", repository, "--work-tree", ".", "-c", "user.name=test", "-c", "user.email=test@git.invalid",
		}, strings.Fields(command)...)...)
	}
	require.NoError(t, os.Symlink(repository, strings.TrimSuffix(repository, ".git"))) // Go leaves the suffix out
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+strings.TrimSuffix(repository, ".git")+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://"+address)
}

// forgetTheModule removes what Go has cached of that repository.
func forgetTheModule(t *testing.T) {
	cache := strings.TrimSpace(testkit.Run(t, ".", "go", "env", "GOMODCACHE"))
	notes, err := filepath.Glob(filepath.Join(cache, "cache", "vcs", "*.info"))
	require.NoError(t, err)
	cached := []string{filepath.Join(cache, "git.invalid"), filepath.Join(cache, "cache", "download", "git.invalid")}
	for _, note := range notes {
		if text, err := os.ReadFile(note); err == nil && strings.Contains(string(text), address) {
			cached = append(cached, note, strings.TrimSuffix(note, ".info"))
		}
	}
	for _, path := range cached {
		require.NoError(t, os.RemoveAll(path))
	}
}

func TestInstallingFromAGitURL(t *testing.T) {
	testkit.Slow(t)
	serveTheProject(t)
	forgetTheModule(t)
	defer forgetTheModule(t)
	// Everything is compiled anew, since it lies in other folders. Unoptimised, that takes half the time.
	flags := strings.TrimSpace(testkit.Run(t, ".", "go", "env", "GOFLAGS"))
	t.Setenv("GOFLAGS", flags+" -modcacherw '-gcflags=hipdnn/...=-N -l -dwarf=false'")
	t.Setenv("GOGC", "400")
	steps := testkit.Blocks(t, "../docs/installing.md")
	graph, err := filepath.Abs("../testdata/workloads/small/linear_bias_gelu.json")
	require.NoError(t, err)

	t.Run("Go", func(t *testing.T) {
		dir := t.TempDir()
		source, err := os.ReadFile("softmax/main.go")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), source, 0o600))
		t.Setenv("GOBIN", filepath.Join(dir, "bin"))
		assert.Contains(t, testkit.Run(t, dir, "bash", "-ec", steps[0].Text+"go run ."), "[0.090 0.245 0.665")
		assert.Contains(t, testkit.Run(t, dir, "bin/hipdnnc", "verify", graph, "--device", "host"), "ok")
	})
	t.Run("pip", func(t *testing.T) {
		python, dir := testkit.Python(t, "numpy", "setuptools", "pip"), t.TempDir()
		testkit.Run(t, dir, python, "-m", "venv", "--system-site-packages", "--without-pip", "clean")
		// The setuptools that is there serves, so nothing is fetched.
		testkit.Run(t, dir, "bash", "-ec", ". clean/bin/activate; export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0\n"+
			steps[1].Text)
		assert.Contains(t, testkit.Run(t, dir, "clean/bin/hipdnnc", "verify", graph, "--device", "host"), "ok")
		assert.Equal(t, "[0. 6.]\n", testkit.Run(t, dir, "clean/bin/python", "-c", `import hipdnn_go, numpy
g = hipdnn_go.Graph()
g.output("y", g.pointwise("relu_fwd", g.input("x", [2]) * 3))
print(hipdnn_go.compile(g, "host")(x=numpy.float32([-1, 2]))["y"])`))
	})
}
