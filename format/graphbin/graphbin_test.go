package graphbin

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	json "github.com/go-json-experiment/json/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/graphjson"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

// samples returns random graphs that between them hold every supported type of node.
func samples(t *testing.T) (graphs []*ops.Graph) {
	seen := map[string]bool{}
	for seed := range 300 {
		g := testkit.Graphs().Example(seed)
		if _, err := Marshal(g); err != nil {
			require.Regexp(t, `has no (number for ext\.|place for the elements)`, err)
			continue
		}
		g.PreferredEngine, graphs = new(int64(seed%2)), append(graphs, g)
		for _, n := range g.Nodes {
			kind, _ := nodetype.Of(n.Op)
			seen[kind.Name] = true
		}
	}
	delta := ops.NewGraph("delta rules")
	x, each := delta.Input("x", tensor.F16, 4, 2, 8), delta.Input("each", tensor.F32, 4, 2)
	for i, gate := range []*ops.Tensor{each, x} {
		o, _ := ops.DeltaRule(x, x, x, gate, each, delta.Input(fmt.Sprint("offsets", i), tensor.I32, 3), nil)
		delta.Output(fmt.Sprint("o", i), o)
		kind, _ := nodetype.Of(delta.Nodes[i].Op)
		seen[kind.Name] = true
	}
	delta.PreferredEngine, graphs = new(int64(1)), append(graphs, delta)
	for _, kind := range nodetype.Upstream {
		require.Equal(t, kind.Supported(), seen[kind.Name], kind.Name)
	}
	return graphs
}

func text(t *testing.T, g *ops.Graph) string {
	t.Helper()
	data, err := graphjson.Marshal(g)
	require.NoError(t, err)
	return string(data)
}

// flatc lists our bytes by the schema's names, which the JSON reader then looks up, so a field in the
// wrong place shows. It also writes each listing again, for us to read.
func TestFlatcAgrees(t *testing.T) {
	flatc, dir, graphs := testkit.Tool(t, "flatc"), t.TempDir(), samples(t)
	schema, err := filepath.Abs(cmp.Or(os.Getenv("HIPDNN_SCHEMA"), "graph.fbs"))
	require.NoError(t, err)
	var binaries, listings []string
	for i, g := range graphs {
		data, err := Marshal(g)
		require.NoError(t, err)
		binaries, listings = append(binaries, fmt.Sprint(i, ".bin")), append(listings, fmt.Sprint(i, ".json"))
		require.NoError(t, os.WriteFile(filepath.Join(dir, binaries[i]), data, 0o600))
	}
	testkit.Run(t, dir, flatc,
		append([]string{"--json", "--strict-json", "--defaults-json", "--raw-binary", schema, "--"}, binaries...)...)
	testkit.Run(t, dir, flatc, append([]string{"--binary", "-o", "theirs", schema}, listings...)...)
	for i, g := range graphs {
		theirs, err := os.ReadFile(filepath.Join(dir, "theirs", binaries[i]))
		require.NoError(t, err)
		require.True(t, Is(theirs))
		back, err := Unmarshal(theirs)
		require.NoError(t, err)
		require.Equal(t, text(t, g), text(t, back))

		listing, err := os.ReadFile(filepath.Join(dir, listings[i]))
		require.NoError(t, err)
		var root map[string]any
		require.NoError(t,
			json.Unmarshal([]byte(strings.NewReplacer(`"attributes_type"`, `"type"`, ": -inf",
				`: "-inf"`).Replace(string(listing))), &root))
		for _, x := range root["tensors"].([]any) {
			if boxed, ok := x.(map[string]any)["value"].(map[string]any); ok {
				x.(map[string]any)["value"] = boxed["value"]
			}
		}
		listing, err = json.Marshal(root)
		require.NoError(t, err)
		back, err = graphjson.Unmarshal(listing)
		require.NoError(t, err)
		require.Equal(t, text(t, g), text(t, back))
	}
}

func TestRoundTripAndDamage(t *testing.T) {
	testkit.Slow(t)
	for i, g := range samples(t) {
		data, err := Marshal(g)
		require.NoError(t, err)
		back, err := Unmarshal(data)
		require.NoError(t, err)
		require.Equal(t, text(t, g), text(t, back))
		assert.False(t, Is([]byte(text(t, g))))
		for at := 0; i < 3 && at < len(data); at++ {
			if _, err := Unmarshal(data[:at]); at < len(data)-8 { // what follows is padding
				require.Error(t, err)
			}
			for _, b := range []byte{0, 1, 0xff} {
				require.NotPanics(t, func() { _, _ = Unmarshal(slices.Replace(slices.Clone(data), at, at+1, b)) })
			}
		}
	}
}

func TestAFieldOfALaterSchemaIsRefusedIfItIsSet(t *testing.T) {
	g := ops.NewGraph("later")
	g.Output("y", ops.MatMul(g.Input("x", tensor.F16, 2, 2), g.Input("w", tensor.F16, 2, 2)))
	data, err := Marshal(g)
	require.NoError(t, err)
	known, err := os.ReadFile("graph.fbs")
	require.NoError(t, err)
	for table, c := range map[string]struct{ before, nearest string }{
		"MatmulAttributes": {`"a_tensor_uid"`, `"c`},
		"TensorAttributes": {`"dims"`, `"ragged_offset_multiplier"`},
	} {
		schema := filepath.Join(t.TempDir(), "later.fbs")
		later := regexp.MustCompile(`table `+table+` \{[^}]*`).ReplaceAll(known,
			[]byte("$0 flag: bool; uid_later: long = null;"))
		require.NoError(t, os.WriteFile(schema, later, 0o600))
		for _, field := range []string{`"flag": true,`, `"uid_later": 0,`, `"uid_later": 7,`} {
			_, err := Unmarshal(testkit.Flatc(t, schema, data, c.before, field+c.before))
			require.ErrorIs(t, err, ops.ErrUnsupported, field)
			require.ErrorContains(t, err, "the nearest known one is "+c.nearest)
		}
		_, err = Unmarshal(testkit.Flatc(t, schema, data, c.before, `"flag": false, "uid_later": null,`+c.before))
		require.NoError(t, err)
	}
}
