package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoGeneratedFileIsStale(t *testing.T) {
	var stale strings.Builder
	require.NoError(t, generate("../../..", "", true, &stale))
	assert.Empty(t, stale.String(), "run go generate ./ops")
}

// withEntry returns a copy of what the generator reads and writes, with one more description.
func withEntry(t *testing.T, text string) string {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(root, "ops", "spec"), os.DirFS("../../../ops/spec")))
	require.NoError(t, os.WriteFile(filepath.Join(root, "ops", "spec", "zz.yaml"), []byte(text), 0o600))
	for _, out := range outputs {
		data, err := os.ReadFile(filepath.Join("../../..", out.path))
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, out.path)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, out.path), data, 0o600))
	}
	return root
}

func TestThePartsAreWrittenApart(t *testing.T) {
	root := withEntry(t,
		`[{struct: TwiceOp, node: Twice, number: 28, example: "X: in(2)", builder: {name: Twice, takes: [x X]},
		descriptor: TWICE = 99, attributes: {x: TWICE_X = 9900, y: TWICE_Y = 9901},
		fields: [{name: X, in: x}, {name: Y, out: y},
			{name: By, attr: by, type: "*int", optional: true, default: 2}]}]`)
	written := func(only string, dry bool) string {
		var names strings.Builder
		require.NoError(t, generate(root, only, dry, &names))
		return names.String()
	}
	assert.Len(t, strings.Fields(written("", true)), len(outputs))
	assert.Equal(t, "ops/operations_gen.go\ndocs/operations.md\ncapi/include/hipdnn_go/frontend/operations.hpp\n",
		written("frontend", false))
	assert.Len(t, strings.Fields(written("", false)), 5)
	assert.Empty(t, written("", true))
	for path, want := range map[string]string{
		"ops/operations_gen.go": "cmp.Or(op.By, new(int(2)))", "format/graphbin/graph.fbs": "by: long = 2;",
		"capi/include/hipdnn_go/frontend/operations.hpp": "Tensor twice(Tensor x, TwiceAttributes attributes)",
		"capi/include/hipdnn_go/operations.h":            "HIPDNN_ATTR_TWICE_Y = 9901",
		"docs/operations.md":                             "| Twice | `TwiceOp` |",
	} {
		data, err := os.ReadFile(filepath.Join(root, path))
		require.NoError(t, err)
		assert.Contains(t, string(data), want)
	}
}

func TestBadDescriptionsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`[{struct: A, nodes: B}]`:                                   "field nodes not found",
		`[{struct: A, attributes: {x: X = 9}}]`:                     "which is no field",
		`[{struct: A, descriptor: 9}]`:                              "the form NAME = 15",
		`[{struct: RopeOp}]`:                                        "name of its own",
		`[{struct: A, node: B, number: 2}]`:                         "is taken",
		`[{struct: A, node: ext.B, number: 99}]`:                    "may have a number",
		`[{struct: A, fields: [{name: X, in: x, out: y}]}]`:         "one of in, out and attr",
		`[{struct: A, fields: [{embed: Nothing}]}]`:                 "must embed",
		`[{struct: A, fields: [{name: X, attr: x, type: uint16}]}]`: "cannot have the type uint16",
		`[{struct: A, builder: {name: F, takes: [x X]}}]`:           `takes "x X"`,
	} {
		require.ErrorContains(t, generate(withEntry(t, text), "", false, &strings.Builder{}), want)
	}
}
