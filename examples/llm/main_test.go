package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/format/tensorfile"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// expectation is what transformers makes of a prompt, in float.
type expectation struct {
	Prompt, Text   string
	Tokens, Greedy []int
	// These follow the prompt.
	Logits, FourBitLogits []float64
}

// seeded saves a small checkpoint with random weights. Its first prompt is longer than a chunk.
func seeded(t *testing.T, family string) (o options, expected []expectation) {
	o = options{
		folder: t.TempDir(), device: "host", precision: "f32", cacheTokens: 1900, chunkTokens: 1024, topK: 50, topP: 1,
	}
	testkit.Run(t, ".", testkit.Python(t, "transformers"), "../../bench/checkpoints.py", family, o.folder)
	require.NoError(t, readJSON(o.folder, "expected.json", &expected))
	require.Greater(t, len(expected[0].Tokens), o.chunkTokens)
	return o, expected
}

func start(t testing.TB, o options, batch int) *generator {
	g, err := newGenerator(t.Context(), o, batch)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.close()) })
	return g
}

// inTurn runs a test for one of the families, which changes with the seed.
func inTurn(t *testing.T, test func(t *testing.T, o options, expected []expectation)) {
	testkit.Slow(t)
	families := []string{"llama", "qwen2", "qwen3"}
	for i, family := range families {
		if testkit.Turn("", i, len(families)) {
			t.Run(family, func(t *testing.T) {
				o, expected := seeded(t, family)
				if os.Getenv("HIPDNN_TEST_DEVICES") != "" {
					o.device = testkit.Devices()[0]
				}
				test(t, o, expected)
			})
		}
	}
}

func TestGreedyDecodingGivesTheTokensOfTransformers(t *testing.T) {
	inTurn(t, func(t *testing.T, o options, expected []expectation) {
		words, err := readTokenizer(o.folder)
		require.NoError(t, err)
		var prompts, want [][]int
		var texts, printed []string
		for _, e := range expected {
			require.Equal(t, e.Tokens, words.encode(e.Prompt))
			prompts, want = append(prompts, e.Tokens), append(want, e.Greedy)
			texts, printed = append(texts, e.Prompt), append(printed, e.Prompt+e.Text+"\n")
			o.newTokens = max(o.newTokens, len(e.Greedy))
		}
		g := start(t, o, len(prompts))
		decode := func(count int) ([][]int, error) {
			got := make([][]int, len(prompts))
			return got, g.generate(t.Context(), prompts, count, func(i, token int) { got[i] = append(got[i], token) })
		}
		endTokens := g.EndTokens
		g.EndTokens = nil
		_, err = decode(o.cacheTokens)
		require.ErrorIs(t, err, errCacheFull)

		g.EndTokens = endTokens
		held := g.session.Bytes()
		got, err := decode(o.newTokens)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, held, g.session.Bytes())

		var out strings.Builder
		require.NoError(t, run(t.Context(), o, texts, &out))
		valid := func(text string) string { return strings.ReplaceAll(strings.ToValidUTF8(text, ""), "\ufffd", "") }
		assert.Equal(t, valid(strings.Join(printed, "\n")), valid(out.String()))

		t.Run("bad checkpoints", func(t *testing.T) { refusesBadCheckpoints(t, o, len(prompts)) })
		for i, logits := range [][]float64{expected[1].Logits, expected[1].FourBitLogits} {
			o.fourBit = i > 0
			if testkit.Turn("narrow", i, 2) {
				t.Run(fmt.Sprint("4bit=", o.fourBit), func(t *testing.T) { agreesInBFloat16(t, o, prompts[1], logits) })
			}
		}
	})
}

// refusesBadCheckpoints needs no programs but those that its caller has left in the cache.
func refusesBadCheckpoints(t *testing.T, o options, batch int) {
	const name = "model.layers.1.mlp.up_proj.weight"
	good := o.folder
	checkpoint, err := tensorfile.OpenCheckpoint(good)
	require.NoError(t, err)
	defer checkpoint.Close()
	config, err := os.ReadFile(filepath.Join(good, "config.json"))
	require.NoError(t, err)
	for want, damage := range map[string]func(all arrays) string{
		`lacks the weight "` + name: func(all arrays) string { delete(all, name); return string(config) },
		`weight "` + name + `": `: func(all arrays) string {
			slices.Reverse(all[name].Dims)
			return string(config)
		},
		`the architecture "gpt2"`: func(arrays) string { return `{"model_type": "gpt2"}` },
	} {
		all := arrays{}
		for _, name := range checkpoint.Names() {
			all[name], err = checkpoint.Read(name)
			require.NoError(t, err)
		}
		o.folder = t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(o.folder, "config.json"), []byte(damage(all)), 0o600))
		data, err := tensorfile.Marshal(all)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(o.folder, "model.safetensors"), data, 0o600))
		_, err = newGenerator(t.Context(), o, batch)
		assert.ErrorContains(t, err, want)
	}
}

// agreesInBFloat16 compares the logits after a prompt, which it reads in part and then steps through to its end.
func agreesInBFloat16(t *testing.T, o options, prompt []int, want []float64) {
	const roundings = 4 // of bfloat16, that the errors' root mean square may come to
	o.precision = "bf16"
	g, last := start(t, o, 1), len(prompt)-1
	table := newPageTable(1, g.pages)
	_, err := table.reserve(0, len(prompt))
	require.NoError(t, err)
	_, err = g.readPrompt(t.Context(), table, 0, prompt[:last])
	require.NoError(t, err)
	outputs, err := g.session.Run(g.step.Executable,
		arrays{"tokens": column(prompt[last:]), "positions": column([]int{last}), "pages": table.rows(0, 1)}, "logits")
	require.NoError(t, err)
	var off, size float64
	for i, got := range tensor.Values[float64](outputs["logits"]) {
		off, size = math.Hypot(off, got-want[i]), math.Hypot(size, want[i])
	}
	t.Logf("the logits are off by %.4f of their size", off/size)
	assert.Less(t, off/size, roundings*0x1p-8)
}
