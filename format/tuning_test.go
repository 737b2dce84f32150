package format_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/engine/knob"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/driver/tuning"
	"hipdnn/ir/tunable"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
)

func TestAStoredTuningRecordStillSteers(t *testing.T) {
	g := ops.NewGraph("product")
	g.Output("y", ops.MatMul(g.Input("x", tensor.BF16, 32, 512), g.Input("w", tensor.BF16, 512, 64)))
	u, err := build.New("gfx942", jit.HIP)
	require.NoError(t, err)
	u.TuningFile = "testdata/tuning1.json"
	require.NoError(t, u.Schedule(g, nil))
	assert.Contains(t, u.Source(), "tiles of 32 x 64 x 64")
}

// tunableGraph poses a problem of every kind that can be tuned.
func tunableGraph() *ops.Graph {
	g := ops.NewGraph("tunable")
	input := func(kind tensor.Type, dims ...int) *ops.Tensor {
		return g.Input(fmt.Sprint("x", len(g.Tensors)), kind, dims...)
	}
	in := func(dims ...int) *ops.Tensor { return input(tensor.BF16, dims...) }
	out := func(y *ops.Tensor) { g.Output(fmt.Sprint("y", slices.Index(g.Tensors, y)), y) }

	out(ops.MatMul(in(4096, 1024), in(1024, 4096)))
	out(ops.MatMul(in(64, 8192), in(8192, 256)))
	out(ops.MatMul(input(tensor.F32, 2048, 256), input(tensor.F32, 256, 2048)))
	x := in(2048, 512)
	out(ops.Mul(ops.Swish(ops.MatMul(x, in(512, 2048))), ops.MatMul(x, in(512, 2048))))
	out(ops.Conv(in(32, 64, 56, 56), in(128, 64, 3, 3), ops.ConvParams{}))

	const heads, tokens, dim = 16, 1024, 64
	activation := func() *ops.Tensor { return in(4, heads, tokens, dim) }
	out(ops.Attention(activation(), activation(), activation(), ops.AttentionParams{Causal: true}))
	out(ops.Attention(in(1, 8, 1, 128), in(1, 2, 8192, 128), in(1, 2, 8192, 128), ops.AttentionParams{}))
	// Version 1 told these two apart only by their numbers of nodes.
	for _, bias := range []*ops.Tensor{nil, in(1, heads, tokens, tokens)} {
		out(ops.Apply(&ops.AttentionOp{Q: activation(), K: activation(), V: activation(), Bias: bias}).O)
	}
	backward := ops.Apply(&ops.AttentionBackwardOp{
		Q: activation(), K: activation(), V: activation(), O: activation(), DO: activation(),
		Stats: input(tensor.F32, 4, heads, tokens, 1), Bias: in(1, heads, tokens, tokens), DBias: &ops.Tensor{},
	})
	for _, gradient := range []*ops.Tensor{backward.DQ, backward.DK, backward.DV, backward.DBias} {
		out(gradient)
	}
	return g
}

var tunedChips = []string{"gfx942", "gfx1201", "sm_90"}

func scheduleTuned(t *testing.T, chip string, picked map[tunable.Problem]tunable.Option) *build.Unit {
	u, err := build.New(chip, jit.HIP)
	require.NoError(t, err)
	u.Choices, u.Knobs = &tunable.Choices{Picked: picked}, knob.Settings{build.TF32Knob: 1}
	require.NoError(t, u.Schedule(tunableGraph(), nil))
	return u
}

// launches describes each kernel by its tile, threads and shared memory.
func launches(u *build.Unit) string {
	var text strings.Builder
	for _, k := range u.Kernels {
		fmt.Fprintln(&text, k.Blocks, k.Threads, k.SharedBytes, k.Summary)
	}
	return text.String()
}

// The first release wrote tuning1_families.json, with an option other than its default for each problem that has one.
func TestEveryEntryOfAVersion1RecordTakesEffect(t *testing.T) {
	for _, chip := range tunedChips {
		t.Run(chip, func(t *testing.T) {
			t.Parallel()
			picked, err := tuning.Load("testdata/tuning1_families.json", chip)
			require.NoError(t, err)
			tuned := scheduleTuned(t, chip, picked)
			for _, offer := range tuned.Choices.Offered {
				assert.False(t, offer.Illegal, offer.Problem)
			}
			kinds, source := map[string]bool{}, tuned.Source()
			for problem, option := range picked {
				if option == (tunable.Option{}) {
					continue
				}
				kinds[string(problem.Kind)+problem.Pass] = true
				without := maps.Clone(picked)
				without[problem] = tunable.Option{}
				if other := scheduleTuned(t, chip, without); launches(other) == launches(tuned) {
					assert.False(t, other.Source() == source, "%v: %v changes nothing", problem, option)
				}
			}
			assert.Len(t, kinds, 6, "GEMM, split-K, split-KV, and the three passes of attention")
		})
	}
}

func TestSavingToAVersion1RecordKeepsItWhole(t *testing.T) {
	old, err := os.ReadFile("testdata/tuning1_families.json")
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "tuning.json")
	require.NoError(t, os.WriteFile(file, old, 0o600))
	require.NoError(t, tuning.Save(file, "host", tunable.Problem{Kind: tunable.GEMMSplit}, tunable.Option{Splits: 2}))
	entries := 0
	for _, chip := range tunedChips {
		want, err := tuning.Load("testdata/tuning1_families.json", chip)
		require.NoError(t, err)
		for _, path := range []string{file, "testdata/tuning2.json"} {
			got, err := tuning.Load(path, chip)
			require.NoError(t, err)
			assert.Equal(t, want, got, path)
		}
		entries += len(want)
	}
	assert.Equal(t, strings.Count(string(old), `": "`), entries)
}
