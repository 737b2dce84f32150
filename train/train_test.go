package train_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/test/testkit"
	"hipdnn/train"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// descend takes some steps from a weight of 1 on a loss whose gradient is always 2, and returns where they end.
func descend(t *testing.T, kind tensor.Type, steps int, optimizer func(g *ops.Graph) train.Optimizer) float64 {
	g := ops.NewGraph("descent")
	w := g.Input("w", kind, 1)
	step, err := train.Minimize(g, ops.Mul(w, g.Scalar(2)), optimizer(g), w)
	require.NoError(t, err)
	p, err := hipdnn.Compile(t.Context(), g, hipdnn.WithDevice("host"))
	require.NoError(t, err)
	defer p.Close()
	s := runtime.NewSession(p.Device())
	defer s.Close()
	require.NoError(t, s.Set("w", tensor.From(kind, []int{1})))
	require.NoError(t, step.Start(s, p.Executable))
	for range steps {
		_, err := s.Run(p.Executable, nil)
		require.NoError(t, err)
	}
	end, err := s.Get("w")
	require.NoError(t, err)
	return end.At(0)
}

func TestKnownSteps(t *testing.T) {
	// The velocity is 2 + 1/2, and then 5/4 + 2 + 3/16.
	assert.Equal(t, 1-2.5/4-3.4375/4, descend(t, tensor.F32, 2, func(g *ops.Graph) train.Optimizer {
		return train.SGD{Rate: g.Scalar(0.25), Momentum: 0.5, WeightDecay: 0.5}
	}))
	// With a constant gradient, each of Adam's steps is the rate.
	assert.InDelta(t, (1*0.95-0.1)*0.95-0.1, descend(t, tensor.F32, 2, func(g *ops.Graph) train.Optimizer {
		return train.AdamW{Rate: g.Scalar(0.1), WeightDecay: 0.5}
	}), 1e-6)
}

func TestAMasterCopyKeepsStepsThatBFloat16WouldLose(t *testing.T) {
	assert.Equal(t, 0.875, descend(t, tensor.BF16, 256, func(g *ops.Graph) train.Optimizer {
		return train.SGD{Rate: g.Scalar(0x1p-12)}
	}))
}

func TestBadTrainingIsRefused(t *testing.T) {
	for want, change := range map[string]func(o *train.AdamW, w *ops.Tensor) []*ops.Tensor{
		"needs a Rate": func(o *train.AdamW,
			w *ops.Tensor) []*ops.Tensor {
			o.Rate = nil
			return []*ops.Tensor{w}
		},
		"must lie in [0, 1)": func(o *train.AdamW,
			w *ops.Tensor) []*ops.Tensor {
			o.Beta2 = 1
			return []*ops.Tensor{w}
		},
		"must be an input":    func(_ *train.AdamW, w *ops.Tensor) []*ops.Tensor { return []*ops.Tensor{ops.Exp(w)} },
		"must be listed once": func(_ *train.AdamW, w *ops.Tensor) []*ops.Tensor { return []*ops.Tensor{w, w} },
		"does not hold floats": func(_ *train.AdamW,
			w *ops.Tensor) []*ops.Tensor {
			return []*ops.Tensor{w.As(tensor.I8)}
		},
		"and weights": func(*train.AdamW, *ops.Tensor) []*ops.Tensor { return nil },
	} {
		g := ops.NewGraph("bad")
		w, o := g.Input("w", tensor.F32, 3), train.AdamW{Rate: g.Scalar(1)}
		loss := ops.Sum(w)
		weights := change(&o, w)
		_, err := train.Minimize(g, loss, o, weights...)
		assert.ErrorContains(t, err, want)
	}
}
