package test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"hipdnn"
	"hipdnn/internal/driver/build"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/verify"
)

// over runs a program with some outputs on the buffers of inputs. Unless that is refused, the results must be those of
// a plain run.
func over(t require.TestingT, p *hipdnn.Program, inputs, want arrays, pairs map[string]string) error {
	b, err := p.Bind(inputs)
	require.NoError(t, err)
	defer b.Close()
	at := func(name string) int {
		return slices.IndexFunc(p.Plan().Tensors, func(t plan.Tensor) bool { return t.Name == name })
	}
	for out, in := range pairs {
		b.Buffers[at(out)] = b.Buffers[at(in)]
	}
	if err := b.Execute(0); errors.Is(err, runtime.ErrBuffer) {
		return err
	}
	got, err := b.Outputs(0)
	require.NoError(t, err)
	for name := range want {
		require.True(t, slices.Equal(want[name].Data, got[name].Data), "%s differs with %v", name, pairs)
	}
	return nil
}

func TestAnOutputOverItsInput(t *testing.T) {
	t.Parallel()
	g := ops.NewGraph("in place")
	half := func(name string, dims ...int) *ops.Tensor { return g.Input(name, tensor.F16, dims...) }
	channels := func(name string) *ops.Tensor { return g.Input(name, tensor.F32, 1, 24, 1, 1) }
	x := half("x", 37, 1001)
	g.Output("pointwise", ops.Mul(ops.GELU(ops.Add(x, half("bias", 1001))), x))
	g.Output("sum", ops.Add(ops.MatMul(half("a", 72, 64), half("b", 64, 64)), half("c", 72, 64))).As(tensor.F16)
	g.Output("turned", ops.ReLU(half("square", 64, 64))).Ordered(1, 0)
	g.Output("wider", ops.ReLU(half("narrow", 64).Strided(4))).As(tensor.F32).Strided(1)
	for name, image := range map[string]*ops.Tensor{
		"1": half("small", 2, 24, 5, 5), "2": half("large", 8, 24, 40, 40).ChannelsLast(),
	} {
		norm := ops.Apply(&ops.BatchNormOp{
			X: image, Scale: channels("scale" + name), Bias: channels("shift" + name), Epsilon: g.Scalar(1e-5),
			Momentum:        g.Scalar(0.1),
			PrevRunningMean: channels("mean" + name), PrevRunningVariance: channels("variance" + name),
			NextRunningMean: &ops.Tensor{}, NextRunningVariance: &ops.Tensor{},
		})
		g.Output("y"+name, norm.Y)
		g.Output("next mean"+name, norm.NextRunningMean).As(tensor.F32)
		g.Output("next variance"+name, norm.NextRunningVariance).As(tensor.F32)
	}
	inputs, err := verify.Inputs(g, 1)
	require.NoError(t, err)
	inTurns(t, g.Name, 5, func(t *testing.T, device string) {
		p := compile(t, g, device)
		want, err := p.Run(inputs)
		require.NoError(t, err)
		require.NoError(t, over(t, p, inputs, want, map[string]string{
			"pointwise": "x", "sum": "c", "next mean1": "mean1", "next variance1": "variance1", "next mean2": "mean2",
			"next variance2": "variance2",
		}))
		for out, in := range map[string]string{"sum": "a", "turned": "square", "wider": "narrow"} {
			assert.ErrorContains(t, over(t, p, inputs, want, map[string]string{out: in}), "which is still needed", out)
		}
	})
}

func TestAnyOutputOverAnyInputIsRightOrRefused(t *testing.T) {
	t.Parallel()
	ctx, devices, taken := t.Context(), testkit.Devices(), 0
	rapid.Check(t, func(r *rapid.T) {
		g := testkit.Graphs().Draw(r, "graph")
		p, err := hipdnn.Compile(ctx, g, options(t, rapid.SampledFrom(devices).Draw(r, "device"))...)
		require.NoError(r, err)
		defer p.Close()
		inputs, err := verify.Inputs(g, 1)
		require.NoError(r, err)
		want, err := p.Run(inputs)
		require.NoError(r, err)
		for _, out := range p.Plan().Tensors {
			for _, in := range p.Plan().Tensors {
				if out.Output && !in.Output && !in.ByValue &&
					over(r, p, inputs, want, map[string]string{out.Name: in.Name}) == nil {
					taken++
				}
			}
		}
	})
	require.Positive(t, taken)
}

func TestPointersThatMayAliasAreNotRestricted(t *testing.T) {
	g := ops.NewGraph("residual")
	g.Output("y", ops.Add(g.Input("x", tensor.F32, 64, 64), g.Input("bias", tensor.F32, 64)))
	for backend, word := range map[jit.Backend]string{jit.HIP: "__restrict__ ", jit.LLVM: "noalias readonly %"} {
		u, err := build.Schedule(g, "gfx942", backend)
		require.NoError(t, err)
		require.Contains(t, u.Source(), word+"bias")
		require.NotRegexp(t, `(__restrict__ |noalias (readonly )?%)[xy](_\d+)?\b`, u.Source())
	}
}
