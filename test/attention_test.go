package test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// pairwise returns cases that between them hold every pair of choices that go together.
func pairwise(seed uint64) (cases []testkit.AttentionCase) {
	r, options := rand.New(rand.NewPCG(seed, 0)), testkit.AttentionOptions
	var missing [][2]string
	for i, choices := range options {
		for _, a := range choices {
			for _, b := range slices.Concat(options[i+1:]...) {
				if (testkit.AttentionCase{a, b}).Valid() {
					missing = append(missing, [2]string{a, b})
				}
			}
		}
	}
	left := func(c testkit.AttentionCase) [][2]string {
		return slices.DeleteFunc(slices.Clone(missing), func(p [2]string) bool {
			return slices.Contains(c, p[0]) && slices.Contains(c, p[1])
		})
	}
	for len(missing) > 0 {
		var best testkit.AttentionCase
		for range 100 {
			c := testkit.AttentionCase{missing[0][0], missing[0][1]}
			for _, i := range r.Perm(len(options)) {
				if choice := options[i][r.IntN(len(options[i]))]; !slices.Contains(options[i], c[0]) &&
					!slices.Contains(options[i], c[1]) {
					if !append(c, choice).Valid() {
						choice = options[i][0]
					}
					c = append(c, choice)
				}
			}
			if best == nil || len(left(c)) < len(left(best)) {
				best = c
			}
		}
		cases, missing = append(cases, best), left(best)
	}
	return cases
}

func attentionGraph(c testkit.AttentionCase) *ops.Graph {
	g := ops.NewGraph(strings.Join(c, ", "))
	c.Add(g)
	return g
}

// The devices take turns, or with HIPDNN_TEST_DEVICES naming one, that takes every case.
func TestEveryPairOfAttentionOptions(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	devices := testkit.Devices()
	cases := append(pairwise(1),
		testkit.AttentionCase{
			"f64", "d40x72", "63x65", "grouped", "window", "padded", "shared bias", "seed", "backward",
		},
		testkit.AttentionCase{"f16", "d300", "65x63", "heads", "bottom right", "sink", "statistics"},
	)
	for i, c := range cases {
		if !testkit.Turn(t.Name(), i, 3) {
			continue
		}
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			report, err := compile(t, attentionGraph(c), devices[i%len(devices)]).Verify(t.Context(), uint64(i))
			require.NoError(t, err, "%v on %s", c, devices[i%len(devices)])
			require.Zero(t, report.Open, "%v", c)
		})
	}
}

// With head size 1, scale 1 and a query of 1, the scores are the keys.
func TestAttentionAtTheExtremes(t *testing.T) {
	g, inputs := ops.NewGraph("extremes"), arrays{}
	in := knownInputs(g, inputs)
	inf, nan := math.Inf(1), math.NaN()
	f := ops.Apply(&ops.AttentionOp{
		Q: in(tensor.F16, []float64{1, 1, 1, 1}, 4, 1, 1, 1), Stats: &ops.Tensor{},
		LengthsKV: in(tensor.I32, []float64{1 << 30, 2, -5, 3}, 4),
		K:         in(tensor.F16, []float64{1000, -1000, 1000, -1000, -1000, nan, nan, nan, nan, 1, 2, 3}, 4, 1, 3, 1),
		V:         in(tensor.F16, []float64{1, 100, 3, 2, 6, nan, nan, nan, nan, 1, 2, 3}, 4, 1, 3, 1),
		Bias:      in(tensor.F32, []float64{0, 0, 0, -inf}, 4, 1, 1, 1),
	})
	b := ops.Apply(&ops.AttentionBackwardOp{
		Q: f.Q, K: f.K, V: f.V, O: f.O, Stats: f.Stats, DO: f.Q, Bias: f.Bias, LengthsKV: f.LengthsKV,
	})
	want := map[*ops.Tensor][]float64{
		f.O: {2, 4, 0, 0}, f.Stats: {1000 + math.Ln2, -1000 + math.Ln2, -inf, -inf}, b.DQ: {0, 0, 0, 0},
		b.DK: {-0.5, 0, 0.5, -1, 1, 0, 0, 0, 0, 0, 0, 0}, b.DV: {0.5, 0, 0.5, 0.5, 0.5, 0, 0, 0, 0, 0, 0, 0},
	}
	for y := range want {
		g.Output(fmt.Sprint("y", y.UID), y)
	}
	onEachDevice(t, func(t *testing.T, device string) {
		p := compile(t, g, device)
		got, err := p.Run(inputs)
		require.NoError(t, err)
		for y, values := range want {
			assert.InDeltaSlice(t, values, tensor.Values[float64](got[y.Name]), 1e-3, y.Name)
		}
		_, err = verify.Check(t.Context(), g, p.Executable, inputs)
		if err != nil { // terms of 1,000 cancel in dQ, so unless it is exact, it is all rounding
			require.ErrorContains(t, err, b.DQ.Name+" f16[4,1,1,1] could not be checked")
		}
	})
}

func TestWildLengthsAndPagesStayInsideTheBuffers(t *testing.T) {
	testkit.Slow(t)
	g := attentionGraph(testkit.AttentionCase{"bf16", "d64", "63x65", "multi-query", "bottom right", "padded", "paged"})
	testkit.AttentionCase{"bf16", "d64", "65x63", "multi-query", "causal", "ragged"}.Add(g)
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	for _, a := range inputs {
		if !a.Type.IsFloat() {
			a.Set(0, math.MinInt32)
			a.Set(a.Len()-1, math.MaxInt32)
		}
	}
	inTurns(t, "wild", 7, func(t *testing.T, device string) {
		report, err := verify.Check(t.Context(), g, compile(t, g, device).Executable, inputs)
		require.NoError(t, err)
		assert.Zero(t, report.Open)
	})
}

func TestScoresNeverReachMemory(t *testing.T) {
	const length = 128 << 10
	b := newBatch("long", tensor.BF16)
	x := func() *ops.Tensor { return b.in(1, 2, length, 64) }
	f := ops.Apply(&ops.AttentionOp{Q: x(), K: x(), V: x(), Stats: &ops.Tensor{}, Seed: b.Param("seed", tensor.I64)})
	f.Dropout, f.Causal = new(float32(0.1)), true
	back := ops.Apply(&ops.AttentionBackwardOp{
		Q: f.Q, K: f.K, V: f.V, O: b.out(f.O), Stats: f.Stats, DO: x(), Seed: f.Seed,
		AttentionParams: f.AttentionParams,
	})
	b.out(ops.Add(back.DK, back.DV))
	b.out(back.DQ)

	spelt := newBatch("spelt", tensor.F16)
	scores := ops.Add(ops.MatMul(spelt.in(4, length, 80), spelt.in(2, 80, length)), spelt.in(1, length))
	scores = ops.Where(ops.Less(ops.Index(scores, 1), ops.Index(scores, 2)), spelt.Scalar(math.Inf(-1)), scores)
	spelt.out(ops.GELU(ops.MatMul(softmax(scores, 2), spelt.in(2, length, 32))))
	for _, arch := range []string{"gfx942", "gfx1100", "sm_90", "host"} {
		u, err := build.Schedule(b.Graph, arch, jit.HIP)
		require.NoError(t, err)
		assert.LessOrEqual(t, u.Module.WorkspaceBytes(), 4*4*2*length, "a few words for each row")
		for _, g := range []*ops.Graph{
			spelt.Graph, workload(t, "full", "attn_softcap_primitives"),
			workload(t, "small", "attn_softcap_primitives"),
		} {
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err)
			assert.Len(t, u.Kernels, 1, "%s on %s", g.Name, arch)
		}
	}
}

// Where every key scores alike, a causal row is the mean of the values up to it.
func TestAttentionOverManyTokens(t *testing.T) {
	device, length := testkit.Devices()[0], 128<<10
	if strings.HasPrefix(device, "host") {
		length = 1 << 10
	}
	b, ramp := newBatch("tokens", tensor.F16), make([]float64, length*64)
	for i := range ramp {
		ramp[i] = float64(i / 64 * 1024 / length)
	}
	zeros, v := b.in(1, 1, length, 64), b.in(1, 1, length, 64)
	f := &ops.AttentionOp{Q: zeros, K: zeros, V: v, Stats: &ops.Tensor{}}
	f.Causal = true
	o := b.out(ops.Apply(f).O)
	ones := ops.Cast(ops.Add(zeros, b.Scalar(1)), tensor.F16)
	dv := b.out(ops.Apply(&ops.AttentionBackwardOp{
		Q: zeros, K: zeros, V: v, O: o, Stats: f.Stats, DO: ones, AttentionParams: f.AttentionParams,
	}).DV)
	got, err := compile(t, b.Graph, device).Run(arrays{
		zeros.Name: tensor.NewArray(tensor.F16, zeros.Dims...), v.Name: tensor.From(tensor.F16, ramp, v.Dims...),
	})
	require.NoError(t, err)
	assert.InDelta(t, 255.5, got[o.Name].At(length/2*64-1), 0.5)
	assert.InDelta(t, 511.5, got[o.Name].At(length*64-1), 0.5)
	assert.InDelta(t, math.Ln2, got[dv.Name].At(length/2*64), 0.005, "the sum of 1/n over the later half")
}

func TestDropoutKeepsItsShareAndFollowsTheSeed(t *testing.T) {
	b := newBatch("dropout", tensor.F32)
	f := &ops.AttentionOp{
		Q: b.in(2, 2, 200, 1), K: b.in(2, 2, 200, 1), V: b.in(2, 2, 200, 1), Seed: b.Param("seed", tensor.I64),
		Kept: &ops.Tensor{},
	}
	f.Dropout = new(float32(0.25))
	b.Output("kept", ops.Apply(f).Kept)
	p := compile(t, b.Graph, testkit.Devices()[0])
	inputs, err := verify.Inputs(b.Graph, 1)
	require.NoError(t, err)
	var masks [2][]float64
	for i := range masks {
		inputs["seed"].Set(0, float64(i<<32))
		outputs, err := p.Run(inputs)
		require.NoError(t, err)
		masks[i] = tensor.Values[float64](outputs["kept"])
	}
	both := func(a, b []float64) (share float64) {
		for i := range b {
			share += a[i] * b[i] / float64(len(b))
		}
		return share
	}
	assert.InDelta(t, 0.75, both(masks[0], masks[0]), 0.005)
	for _, other := range [][]float64{masks[1], masks[0][1:], masks[0][200:], masks[0][40000:], masks[0][80000:]} {
		assert.InDelta(t, 0.75*0.75, both(masks[0], other), 0.007)
	}
}

// With two tiles of keys, only the first step fetches another. NVRTC 13.0 would work out that one's stage wrongly.
func TestTheOnlyPrefetchKnowsItsStage(t *testing.T) {
	// Copied by threads, and by TMA.
	for kind, size := range map[tensor.Type][3]int{tensor.F32: {1, 16, 40}, tensor.F16: {600, 128, 256}} {
		b, heads, rows, keys := newBatch("two tiles", kind), size[0], size[1], size[2]
		b.out(ops.Apply(&ops.AttentionOp{
			Q: b.in(1, heads, rows, 64), K: b.in(1, heads, keys, 64).Ordered(0, 1, 3, 2), V: b.in(1, heads, keys, 16),
		}).O)
		u, err := build.Schedule(b.Graph, "sm_90", jit.HIP)
		require.NoError(t, err)
		source := u.Source()
		assert.Contains(t, source, "if (u32(-step) < 1)", kind)
		assert.NotContains(t, source, "(step + 1) % 2", kind)
		assert.Equal(t, kind == tensor.F16, strings.Contains(source, "tma_load<"), kind)
	}
}
