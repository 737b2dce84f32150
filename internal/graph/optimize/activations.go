package optimize

import (
	"math"
	"slices"

	"hipdnn/ops"
)

// Exporters spell an activation in many ways. So each short chain of smooth functions is evaluated at some points,
// and recognised by its values there.
var probes = [...]float64{-9, -3.1, -1.7, -0.6, -0.01, 0.2, 0.9, 2.3, 4.4, 30}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

var smooth = map[ops.PointwiseMode]func(a, b float64) float64{
	ops.ModeAdd: func(a, b float64) float64 { return a + b }, ops.ModeSub: func(a, b float64) float64 { return a - b },
	ops.ModeMul: func(a, b float64) float64 { return a * b }, ops.ModeDiv: func(a, b float64) float64 { return a / b },
	ops.ModeErf:     func(a, _ float64) float64 { return math.Erf(a) },
	ops.ModeTanh:    func(a, _ float64) float64 { return math.Tanh(a) },
	ops.ModeSigmoid: func(a, _ float64) float64 { return sigmoid(a) },
}

// activations lists each by the one function in it that is not arithmetic.
var activations = map[ops.PointwiseMode]struct {
	mode  ops.PointwiseMode
	exact func(x float64) float64
}{
	ops.ModeErf: {ops.ModeGELU, func(x float64) float64 { return x * (1 + math.Erf(x/math.Sqrt2)) / 2 }},
	ops.ModeTanh: {ops.ModeGELUTanh, func(x float64) float64 {
		return x * sigmoid(2*math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))
	}},
	ops.ModeSigmoid: {ops.ModeSwish, func(x float64) float64 { return x * sigmoid(x) }},
}

// curve is a tensor as a function of one other.
type curve struct {
	of       *ops.Tensor // nil for a constant
	values   [len(probes)]float64
	function ops.PointwiseMode
	nodes    int
}

func (e *editor) raiseActivations() {
	const longest = 16
	curves := map[*ops.Tensor]curve{}
	curveOf := func(t *ops.Tensor) curve {
		if c, known := curves[t]; known {
			return c
		} else if k := e.number(t); t == nil || !math.IsNaN(k) {
			return curve{values: [len(probes)]float64(slices.Repeat([]float64{k}, len(probes)))}
		}
		return curve{of: t, values: probes}
	}
	for _, n := range e.g.Nodes {
		op, _ := n.Op.(*ops.PointwiseOp)
		if op == nil || smooth[op.Mode] == nil || !op.Out.Type.IsFloat() || op.Out.Type.IsSmallFloat() {
			continue
		}
		c, ok := compose(op.Mode, curveOf(op.In0), curveOf(op.In1))
		if !ok || c.nodes > longest || !slices.Equal(c.of.Dims, op.Out.Dims) {
			continue
		}
		if !c.isActivation(max(op.Out.Type.Epsilon(), c.of.Type.Epsilon())) {
			curves[op.Out] = c
			continue
		}
		e.replace(op.Out, ops.Pointwise(activations[c.function].mode, c.of))
	}
}

func compose(mode ops.PointwiseMode, a, b curve) (c curve, ok bool) {
	c = curve{of: a.of, function: max(a.function, b.function), nodes: a.nodes + b.nodes + 1}
	if a.of == nil {
		c.of = b.of
	}
	if mode.Arity() == 1 {
		c.function = mode
	}
	for i := range probes {
		c.values[i] = smooth[mode](a.values[i], b.values[i])
	}
	return c, c.of != nil && c.of.Type.IsFloat() && (b.of == nil || b.of == c.of)
}

// isActivation allows for constants that were rounded to the model's type.
func (c *curve) isActivation(epsilon float64) bool {
	known, found := activations[c.function]
	for i := 0; found && i < len(probes); i++ {
		found = math.Abs(c.values[i]-known.exact(probes[i])) <= 2*epsilon*math.Abs(probes[i])
	}
	return found
}
