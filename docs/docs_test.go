// Package docs_test runs the manual.
package docs_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/format/tensorfile"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func pages(t *testing.T) []string {
	found, err := filepath.Glob("*.md")
	require.NoError(t, err)
	return append(found, "../README.md")
}

// Around each page's fragment of Go stands a program that gives it what it uses.
var programs = map[string]string{
	"README.md": `import ("context"; "hipdnn"; "hipdnn/ops"; "hipdnn/tensor")
		func run() error { ctx := context.Background()
		xData, wData := tensor.NewArray(tensor.F16, 128, 64), tensor.NewArray(tensor.F16, 64, 256)
		FRAGMENT
		if outputs["y"].Len() != 128*256 { panic(outputs) }; return err }`,
	"sizes.md": `import ("hipdnn/ops"; "hipdnn/tensor"; "hipdnn/tensor/dim")
		func run() error {
		FRAGMENT
		_, err := g.At(map[string]int{"past": 0, "seq": 7}); return err }`,
	"state.md": `import ("context"; "errors"; "hipdnn"; "hipdnn/ops"; "hipdnn/runtime"; "hipdnn/tensor")
		func run() error { ctx, row := context.Background(), tensor.NewArray(tensor.F16, 1, 64)
		FRAGMENT
		if err == nil && outputs["next length"].At(0) != 1 { panic(outputs) }; return err }`,
	"training.md": `import ("context"; "errors"; "hipdnn"; "hipdnn/ops"; "hipdnn/runtime"; "hipdnn/tensor"
		"hipdnn/train")
		func run() error { ctx := context.Background()
		batch := map[string]*tensor.Array{
			"x": tensor.NewArray(tensor.BF16, 3, 64), "labels": tensor.NewArray(tensor.I32, 3)}
		FRAGMENT
		if err == nil && int(100*outputs["loss"].At(0)) != 230 { panic(outputs) }; return err }`,
	"shipping.md": `import "user/net"
		func run() error { x, w := []float32{1, 2}, []float32{3, 4}
		FRAGMENT
		if out.Y[0] != 11 { panic(out) }; return err }`,
}

// folder is where a page's reader works.
type folder struct {
	*testing.T
	dir, clone string
	printed    string // by the last commands
}

func (f *folder) write(name, text string) {
	require.NoError(f, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
}

// furnish provides the files that pages speak of.
func (f *folder) furnish() {
	g := ops.NewGraph("graph")
	g.Output("y", ops.MatMul(g.Input("x", tensor.F16, 1, 2), g.Input("w", tensor.F16, 2, 1)))
	graph, err := graphjson.Marshal(g)
	require.NoError(f, err)
	inputs, err := tensorfile.Marshal(map[string]*tensor.Array{"x": tensor.NewArray(tensor.F32, 3, 2)})
	require.NoError(f, err)
	f.write("graph.json", string(graph))
	f.write("in.safetensors", string(inputs))
	f.write("model.onnx", string(testkit.Doubler().Model()))
	require.NoError(f, os.Symlink(filepath.Join(f.clone, "testdata"), filepath.Join(f.dir, "testdata")))
}

func (f *folder) shell(script string) {
	f.printed = testkit.Run(f, f.dir, "bash", "-ec", strings.ReplaceAll(script, "/path/to/clone", `"$0"`), f.clone)
}

func (f *folder) follow(page string, b testkit.Block) {
	switch b.Kind {
	case "sh":
		f.shell(b.Text)
	case "text":
		assert.Contains(f, f.printed, strings.TrimSuffix(b.Text, "\n"))
	case "go main.go":
		f.write("main.go", b.Text)
	case "go":
		require.Contains(f, programs, page)
		f.write("main.go", "package main\n"+strings.Replace(programs[page], "FRAGMENT", b.Text, 1)+
			"\nfunc main() { if err := run(); err != nil { panic(err) } }")
		testkit.NewModule(f, f.dir)
		f.shell("go run .")
	case "cmake":
		testkit.Tool(f, "cmake")
		f.write("app.c", "int main(void) { return 0; }")
		f.write("CMakeLists.txt",
			"cmake_minimum_required(VERSION 3.20)\nproject(user C)\nadd_executable(app app.c)\n"+
				"add_executable(slim app.c)\n"+b.Text)
		f.shell("cmake -B build . && cmake --build build")
	case "json":
		assert.True(f, json.Valid([]byte(b.Text)), b.Text)
	case "", "sh apart", "python": // the last is run beside the wheel, in capi
	default:
		f.Fatalf("nothing runs a block of %q", b.Kind)
	}
}

func TestEveryPageCanBeFollowed(t *testing.T) {
	testkit.NeedHipRTC(t)
	clone, err := filepath.Abs("..")
	require.NoError(t, err)
	bin := t.TempDir()
	t.Setenv("GOBIN", bin)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	testkit.Run(t, clone, "go", "install", "./cmd/hipdnnc")
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			f := &folder{T: t, dir: t.TempDir(), clone: clone}
			if page != "tutorial.md" {
				f.furnish()
			}
			for _, b := range testkit.Blocks(t, page) {
				f.follow(filepath.Base(page), b)
			}
		})
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(string(text),
			-1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if _, err := os.Stat(target); assert.NoError(t, err, page) && link[2] != "" {
				other, err := os.ReadFile(target)
				require.NoError(t, err)
				assert.True(t, regexp.MustCompile("(?mi)^#+ "+strings.ReplaceAll(link[2], "-", ".")+"$").Match(other),
					"%s: %s", page, link[0])
			}
		}
	}
}
