package verify

import (
	"go/build"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/ops"
	"hipdnn/tensor"
)

func outputOf(t *testing.T, g *ops.Graph) *values {
	t.Helper()
	inputs, err := Inputs(g, 1)
	require.NoError(t, err)
	g, err = g.Finalize()
	require.NoError(t, err)
	exact, err := evaluate(t.Context(), g, inputs, method{errors: boundErrors})
	require.NoError(t, err)
	return exact.tensors[g.Nodes[len(g.Nodes)-1].Outputs()[0]]
}

func TestBackwardModesAreDerivatives(t *testing.T) {
	for _, backward := range []ops.PointwiseMode{
		ops.ModeELUBwd, ops.ModeGELUTanhBwd, ops.ModeGELUBwd, ops.ModeReLUBwd, ops.ModeSigmoidBwd, ops.ModeSoftplusBwd,
		ops.ModeSwishBwd, ops.ModeTanhBwd,
	} {
		k := new(float32(0.75))
		op := ops.PointwiseOp{Mode: backward, Slope: k, Upper: k, ELUAlpha: k, SwishBeta: k, SoftplusBeta: k}
		derivative := define(&op).real
		op.Mode++
		forward := define(&op).real
		for _, x := range []float64{-3, -0.4, 0.2, 1.7} {
			assert.InDelta(t, 3*(forward(x+1e-6, 0)-forward(x-1e-6, 0))/2e-6, derivative(3, x), 1e-7, "%v at %v",
				backward, x)
		}
	}
}

func TestBoundsFollowTheTypeAndTheLength(t *testing.T) {
	bound := func(kind tensor.Type, depth int) float64 {
		g := ops.NewGraph("dot")
		g.Output("y", ops.MatMul(g.Input("a", kind, 1, depth), g.Input("b", kind, depth, 1))).As(tensor.F64)
		return outputOf(t, g).at(0).bound
	}
	assert.Less(t, bound(tensor.F32, 64), 1e-4)
	assert.Greater(t, bound(tensor.F32, 4096), 10*bound(tensor.F32, 64))
	assert.Less(t, bound(tensor.BF16, 4096), 0.05, "far below one term")
	assert.Less(t, bound(tensor.F64, 4096), 1e-10)
	assert.Zero(t, bound(tensor.I8, 4096))
}

func TestAJumpIsOpenOnlyWhereItCanBeReached(t *testing.T) {
	floor, f32 := functions[ops.ModeFloor], arithmetic{kind: tensor.F32}
	assert.Equal(t, within(2, 0), floor.apply(f32, within(2.5, 0.1), bounded{}))
	assert.Equal(t, within(2, 1), floor.apply(f32, within(2.95, 0.1), bounded{}))
	assert.Equal(t, within(1, 0), within(0.5, 0.1).rounded(tensor.Bool))
	assert.Equal(t, within(1, 1), within(0.05, 0.1).rounded(tensor.Bool))
}

func TestBoundsCoverWhatLiesBetweenTheEnds(t *testing.T) {
	sin, f32 := functions[ops.ModeSin], arithmetic{kind: tensor.F32}
	assert.GreaterOrEqual(t, sin.apply(f32, within(0, 2*math.Pi), bounded{}).bound, 1.0)

	// Left to right this is 0, but the two large factors may meet first.
	assert.True(t,
		math.IsInf(reduceRow(ops.ReduceMul, f32, []bounded{within(0, 0), within(1e30, 0), within(1e30, 0)}).bound, 1))
	assert.Less(t, reduceRow(ops.ReduceMul, f32, []bounded{within(0, 0), within(1e3, 0), within(1e3, 0)}).bound, 1e-20)
}

func TestDoubtSurvivesInfinities(t *testing.T) {
	f32, inf, gelu := arithmetic{kind: tensor.F32}, math.Inf(1), functions[ops.ModeGELUTanhBwd]
	dot := func(a arithmetic, x, y []bounded) bounded {
		d := dots{arithmetic: a, bounds: true}
		return d.dot(d.gather(0, len(x), func(k int) bounded { return x[k] }),
			d.gather(1, len(y), func(k int) bounded { return y[k] }))
	}
	assert.Equal(t, within(6, inf),
		dot(arithmetic{integerBits: 32}, []bounded{within(2, inf)}, []bounded{within(3, 0)}))
	assert.Equal(t, within(0, inf),
		dot(f32, []bounded{within(3e38, 0), within(3e38, 0)}, []bounded{within(2, 0), within(-2, 0)}))
	assert.True(t, math.IsInf(gelu.apply(f32, within(inf, 0), within(-30, 0)).bound, 1))
	reciprocal := functions[ops.ModeReciprocal]
	assert.True(t, math.IsInf(reciprocal.apply(f32, within(1e-9, 1e-7).rounded(tensor.F4E2M1), bounded{}).bound, 1),
		"the zero may have either sign")
	assert.Equal(t, within(inf, 0), reciprocal.apply(f32, within(1e-3, 1e-7).rounded(tensor.F4E2M1), bounded{}))
	assert.Equal(t, within(inf, 0), gelu.apply(f32, within(inf, 0), within(1, 0)))
}

func TestDataSuitsItsRole(t *testing.T) {
	g := ops.NewGraph("roles")
	in := func(name string) *ops.Tensor { return g.Input(name, tensor.F16, 5000) }
	scaled := ops.Mul(in("x"), ops.Rsqrt(ops.Add(in("variance"), g.Scalar(1e-5))))
	g.Output("y", ops.Mul(scaled, ops.Reduce(ops.ReduceMul, in("factors"))))
	inputs, err := Inputs(g, 1)
	require.NoError(t, err)
	assert.Positive(t, slices.Min(tensor.Values[float64](inputs["variance"])))
	assert.Negative(t, slices.Min(tensor.Values[float64](inputs["x"])))
	for _, b := range outputOf(t, g).all() {
		require.True(t, math.Abs(b.value) < 1000 && b.bound < 1, b)
	}

	again, err := Inputs(g, 1)
	require.NoError(t, err)
	other, err := Inputs(g, 2)
	require.NoError(t, err)
	assert.Equal(t, inputs, again)
	assert.NotEqual(t, inputs, other)
}

func TestSharesNothingWithTheCompiler(t *testing.T) {
	self, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.Contains(t, self.Imports, "hipdnn/ops")
	for _, path := range self.Imports {
		assert.NotRegexp(t, `^hipdnn/(ir|passes|target|codegen|jit|internal/(backend|driver))`, path)
	}
}
