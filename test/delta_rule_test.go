package test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// deltaCase gives the dims of a delta rule.
type deltaCase struct {
	tokens, sequences                int
	queryHeads, keyHeads, valueHeads int
	keySize, valueSize               int
	perChannel                       bool
	pool                             int // its rows, or 0
}

// add completes some options with inputs, and makes outputs of the results.
func (c deltaCase) add(b batch, p ops.DeltaRuleParams) ops.DeltaRuleParams {
	heads := max(c.queryHeads, c.valueHeads)
	gate := []int{c.tokens, heads}
	if c.perChannel {
		gate = append(gate, c.keySize)
	}
	p.Q, p.K = b.in(c.tokens, c.queryHeads, c.keySize), b.in(c.tokens, c.keyHeads, c.keySize)
	p.V, p.Gate, p.Beta = b.in(c.tokens, c.valueHeads, c.valueSize), b.in(gate...).As(tensor.F32), b.in(c.tokens, heads)
	p.Offsets = b.in(c.sequences + 1).As(tensor.I32)
	if p.SafeGate {
		p.ALog, p.DtBias = b.in(heads).As(tensor.F32), b.in(gate[1:]...)
	}
	if p.HasFinal {
		p.Initial, p.Final = b.in(max(c.pool, c.sequences), heads, c.valueSize, c.keySize).As(tensor.F32), &ops.Tensor{}
	}
	if c.pool > 0 {
		p.StateRows = b.in(c.sequences).As(tensor.I32)
	}
	if p.CheckpointEvery > 0 {
		p.Checkpoints = &ops.Tensor{}
	}
	if c.perChannel {
		p = ops.Apply(&ops.KdaOp{DeltaRuleParams: p}).DeltaRuleParams
	} else {
		p = ops.Apply(&ops.GdnOp{DeltaRuleParams: p}).DeltaRuleParams
	}
	b.out(p.O).As(b.kind)
	for _, state := range []*ops.Tensor{p.Final, p.Checkpoints} {
		if state != nil {
			b.out(state)
		}
	}
	return p
}

// decodingStep has the options of Qwen3-Next.
func decodingStep(sequences, heads, size int, perChannel bool) (*ops.Graph, ops.DeltaRuleParams) {
	b := newBatch(fmt.Sprint("delta step ", size), tensor.BF16)
	c := deltaCase{sequences, sequences, heads / 2, heads / 2, heads, size, size, perChannel, sequences + 2}
	return b.Graph, c.add(b, ops.DeltaRuleParams{HasFinal: true, NormaliseQK: true, SafeGate: true, BetaSigmoid: true})
}

func deltaRuleGraphs() []*ops.Graph {
	scalar := newBatch("gdn", tensor.F32)
	deltaCase{37, 3, 2, 2, 2, 16, 24, false, 0}.add(scalar, ops.DeltaRuleParams{HasFinal: true, CheckpointEvery: 8})
	deltaCase{9, 4, 6, 2, 2, 5, 3, false, 0}.add(scalar, ops.DeltaRuleParams{
		Domain: ops.GateLinear, Scale: new(float32(2)), BetaSigmoid: true, NegativeEigenvalues: true, NormaliseQK: true,
	})
	channels := newBatch("kda", tensor.F16)
	deltaCase{21, 2, 1, 3, 3, 72, 9, true, 0}.add(channels, ops.DeltaRuleParams{CheckpointEvery: 1, SafeGate: true})
	p := deltaCase{6, 3, 1, 1, 1, 1, 1, true, 5}.add(channels, ops.DeltaRuleParams{HasFinal: true})
	p.Final.Replacing(p.Initial)
	step, _ := decodingStep(3, 2, 128, false)
	long := newBatch("long sequences", tensor.BF16)
	deltaCase{200, 3, 1, 1, 2, 128, 24, false, 0}.add(long, ops.DeltaRuleParams{
		HasFinal: true, CheckpointEvery: 64, NormaliseQK: true, BetaSigmoid: true, NegativeEigenvalues: true,
	})
	longChannels := newBatch("long sequences", tensor.F16)
	deltaCase{130, 2, 1, 1, 1, 24, 70, true, 3}.add(longChannels, ops.DeltaRuleParams{HasFinal: true, SafeGate: true})
	deltaCase{100, 1, 1, 1, 1, 32, 16, true, 0}.add(long, ops.DeltaRuleParams{NormaliseQK: true, SafeGate: true})
	return []*ops.Graph{scalar.Graph, channels.Graph, step, long.Graph, longChannels.Graph}
}

func TestDeltaRules(t *testing.T) { check(t, deltaRuleGraphs()...) }

func TestDeltaRulesOfAnySize(t *testing.T) {
	t.Parallel()
	b := newBatch("any size", tensor.F32)
	c := deltaCase{b.Dim("tokens", 0, 200), 3, 2, 2, 2, 8, 8, false, 0}
	p := c.add(b, ops.DeltaRuleParams{HasFinal: true, CheckpointEvery: 16})
	b.out(ops.Mul(p.O, ops.Swish(b.in(p.O.Dims...))))
	inTurns(t, b.Name, 10, func(t *testing.T, device string) { checkOn(t, b.Graph, device) })
}

func TestLongSequencesRunOnTheMatrixCores(t *testing.T) {
	t.Parallel()
	b := newBatch("prefill", tensor.BF16)
	p := deltaCase{b.Dim("tokens", 0, 150), 2, 1, 1, 1, 32, 16, false, 0}.add(b, ops.DeltaRuleParams{HasFinal: true})
	onOneOf(t, b.Name, []string{"host:gfx942", "host:gfx1100", "host:gfx1201", "host:sm_90"}, 4,
		func(t *testing.T, device string) {
			program := compile(t, b.Graph, device)
			require.True(t, program.Plan().RoundsStates)
			// Some tokens lie outside the sequences, a state is wiped, and the keys repeat.
			g, err := b.At(map[string]int{"tokens": 150})
			require.NoError(t, err)
			inputs, err := verify.Inputs(g, 1)
			require.NoError(t, err)
			inputs[p.Offsets.Name] = tensor.From(tensor.I32, []int{3, 70, 113})
			inputs[p.Gate.Name].Set(40, math.Inf(-1))
			for i, keys := 80*32, inputs[p.K.Name]; i < keys.Len(); i++ {
				keys.Set(i, keys.At(i%64))
			}
			_, err = verify.Check(t.Context(), b.Graph, program.Executable, inputs)
			require.NoError(t, err)
			wrong := testkit.Altered(t, b.Graph, p.O.UID, testkit.Scaled(1.02))
			_, err = verify.Check(t.Context(), b.Graph, compile(t, wrong, device).Executable, inputs)
			require.ErrorIs(t, err, verify.ErrMismatch)
		})
}

// The factors of the scores then reach the ends of bfloat16's range.
func TestKdaWithItsGateAtTheBound(t *testing.T) {
	t.Parallel()
	b := newBatch("forgetful", tensor.BF16)
	p := deltaCase{96, 1, 1, 1, 1, 32, 16, true, 0}.add(b, ops.DeltaRuleParams{NormaliseQK: true, SafeGate: true})
	inputs, err := verify.Inputs(b.Graph, 1)
	require.NoError(t, err)
	inputs[p.Offsets.Name] = tensor.From(tensor.I32, []int{0, 96})
	for i := range inputs[p.Gate.Name].Len() {
		inputs[p.Gate.Name].Set(i, []float64{1000, 1000, -1000}[i%3])
		inputs[p.K.Name].Set(i, 1e6*inputs[p.K.Name].At(i))
	}
	inTurns(t, b.Name, 5, func(t *testing.T, device string) {
		_, err := verify.Check(t.Context(), b.Graph, compile(t, b.Graph, device).Executable, inputs)
		require.NoError(t, err)
	})
}

func TestKnownDeltaRule(t *testing.T) {
	t.Parallel()
	// The second sequence is empty, and the third token belongs to none.
	half := math.Log(0.5)
	inputs := arrays{
		"q": tensor.From(tensor.F32, []int{1, 1, 2, 0, 9, 9}, 3, 1, 2),
		"k": tensor.From(tensor.F32, []int{1, 0, 1, 1, 9, 9}, 3, 1, 2),
		"v": tensor.From(tensor.F32, []int{6, 7, 9}, 3, 1, 1), "offsets": tensor.From(tensor.I32, []int{0, 2, 2}),
		"gate":  tensor.From(tensor.F32, []float64{half, 0, 0, half, 0, 0}, 3, 1, 2),
		"beta":  tensor.From(tensor.F32, []float64{0.5, 1, 1}, 3, 1),
		"state": tensor.From(tensor.F32, []int{4, 2, 5, 3}, 2, 1, 1, 2),
	}
	g := ops.NewGraph("known")
	in := func(name string) *ops.Tensor { return g.Input(name, inputs[name].Type, inputs[name].Dims...) }
	o, final := ops.DeltaRule(in("q"), in("k"), in("v"), in("gate"), in("beta"), in("offsets"), in("state"))
	g.Output("o", o)
	g.Output("final", final)
	// The state goes from (4, 2) by (2, 2) to (4, 2), and then by (4, 1) to (6, 3).
	requireKnown := func(outputs arrays, err error) {
		require.NoError(t, err)
		scale := 1 / math.Sqrt2
		assert.InDeltaSlice(t, []float64{6 * scale, 12 * scale, 0}, tensor.Values[float64](outputs["o"]), 1e-5)
		assert.InDeltaSlice(t, []float64{6, 3, 5, 3}, tensor.Values[float64](outputs["final"]), 1e-5)
	}
	requireKnown(verify.Reference(t.Context(), g, inputs))
	requireKnown(compile(t, g, "host").Run(inputs))
}

func TestChunkedScansAreValidOnEveryChip(t *testing.T) {
	t.Parallel()
	for i, arch := range target.Names() {
		for _, keySize := range []int{8, 128, 256} {
			b := newBatch("valid", []tensor.Type{tensor.F16, tensor.BF16}[i%2])
			deltaCase{300, 2, 1, 1, 2, keySize, 40, i%3 == 0, 0}.add(b, ops.DeltaRuleParams{HasFinal: true})
			u, err := build.Schedule(b.Graph, arch, jit.HIP)
			require.NoError(t, err)
			for _, k := range u.Distinct() {
				require.NoError(t, k.Verify(u.Chip), "%s, with keys of %d", arch, keySize)
			}
		}
	}
}

// The last workgroup's stores are guarded, and the compiler would move all of the arithmetic behind that guard.
func TestInvertingAFewChunksTakesNoScratchMemory(t *testing.T) {
	t.Parallel()
	b := newBatch("few", tensor.BF16)
	deltaCase{70, 1, 1, 1, 2, 24, 20, false, 0}.add(b, ops.DeltaRuleParams{})
	compileForAMD(t, []*ops.Graph{b.Graph}, "gfx1201", jit.HIP)
}

func TestADecodingStepIsOneLaunchInPlace(t *testing.T) {
	t.Parallel()
	for _, arch := range []string{"gfx942", "gfx1201", "sm_90"} {
		for _, perChannel := range []bool{false, true} {
			g, p := decodingStep(64, 32, 128, perChannel)
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err)
			require.Len(t, u.Kernels, 1)
			plan := u.Plan()
			final := plan.Tensors[plan.Position(p.Final.Name, true)]
			assert.Equal(t, []int{plan.Position(p.Initial.Name, false)}, final.Overwrites)
		}
	}
}

// requireSameInPlace runs a graph with a pool of states, first in two buffers and then in one.
func requireSameInPlace(t *testing.T, g *ops.Graph, initial, final *ops.Tensor) {
	t.Helper()
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	inputs[final.Name] = inputs[initial.Name]
	program := compile(t, g, "host")
	want, err := program.Run(inputs)
	require.NoError(t, err)
	require.NotEqual(t, inputs[initial.Name].Data, want[final.Name].Data)

	bound, err := program.Bind(inputs)
	require.NoError(t, err)
	defer bound.Close()
	p := bound.Plan()
	bound.Buffers[p.Position(final.Name, true)] = bound.Buffers[p.Position(initial.Name, false)]
	require.NoError(t, bound.Execute(runtime.Stream(0)))
	got, err := bound.Outputs(0)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestStatesMayShareABuffer(t *testing.T) {
	t.Parallel()
	g, p := decodingStep(3, 2, 8, false)
	requireSameInPlace(t, g, p.Initial, p.Final)
	b := newBatch("conv", tensor.F32)
	conv := causalConv(b, 5, 3, 6, 4, 5)
	requireSameInPlace(t, b.Graph, conv.Initial, conv.Final)
}

func TestBadDeltaRulesAreRefused(t *testing.T) {
	t.Parallel()
	for want, spoil := range map[string]func(op *ops.KdaOp){
		"output_final_state and final_state":   func(op *ops.KdaOp) { op.HasFinal = true },
		"a positive checkpoint_every_n_tokens": func(op *ops.KdaOp) { op.CheckpointEvery = 4 },
		"state_indices needs initial_state":    func(op *ops.KdaOp) { op.StateRows = op.Offsets },
		"safe_gate cannot go with":             func(op *ops.KdaOp) { op.SafeGate, op.Domain = true, ops.GateLinear },
		"a_log and dt_bias need safe_gate":     func(op *ops.KdaOp) { op.ALog = op.Beta },
		"gate_lower_bound needs safe_gate":     func(op *ops.KdaOp) { op.LowerBound = new(float32(-1)) },
		"needs use_beta_sigmoid":               func(op *ops.KdaOp) { op.NegativeEigenvalues = true },
		"overwrite_initial_state needs":        func(op *ops.KdaOp) { op.Overwrites = true },
		"must have dims [5 2 4]":               func(op *ops.KdaOp) { op.Gate = op.Beta },
		"must hold integers":                   func(op *ops.KdaOp) { op.Offsets = op.Beta },
		"[tokens, heads, channels]":            func(op *ops.KdaOp) { op.Q = op.Beta },
	} {
		b := newBatch("bad", tensor.F32)
		x := b.in(5, 2, 4)
		op := &ops.KdaOp{DeltaRuleParams: ops.DeltaRuleParams{
			Q: x, K: x, V: x, Gate: x, Beta: b.in(5, 2), Offsets: b.in(3).As(tensor.I32),
		}}
		spoil(op)
		b.out(ops.Apply(op).O)
		_, err := b.Finalize()
		require.ErrorContains(t, err, want)
	}
}
