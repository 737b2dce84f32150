package ops

import (
	"math"

	"hipdnn/ir"
	"hipdnn/tensor"
)

// domain says in which type a mode works.
type domain uint8

const (
	reals   domain = iota // floating point
	numbers               // an integer type if the inputs and the compute type are integers
	exact                 // likewise if the inputs are integers, since no result then depends on the type
	truths                // bool
	asGiven
)

// call is one use of a mode. For a backward mode x is the gradient and y the forward input.
type call struct {
	formula
	*PointwiseOp
	x, y, z *ir.Node
}

func apply1(op ir.Op) func(c call) *ir.Node { return func(c call) *ir.Node { return c.Apply(op, c.x) } }

func apply2(op ir.Op) func(c call) *ir.Node {
	return func(c call) *ir.Node { return c.Apply(op, c.x, c.y) }
}

func swapped(op ir.Op) func(c call) *ir.Node {
	return func(c call) *ir.Node { return c.Apply(op, c.y, c.x) }
}

// backward multiplies the gradient by a derivative.
func backward(derivative func(c call, x *ir.Node) *ir.Node) func(c call) *ir.Node {
	return func(c call) *ir.Node { return c.mul(c.x, derivative(c, c.y)) }
}

var pointwiseModes = [256]struct {
	name   string
	arity  int
	domain domain
	lower  func(c call) *ir.Node
}{
	ModeAbs:          {"abs", 1, numbers, apply1(ir.OpAbs)},
	ModeAdd:          {"add", 2, numbers, apply2(ir.OpAdd)},
	ModeAddSquare:    {"add_square", 2, numbers, func(c call) *ir.Node { return c.add(c.x, c.mul(c.y, c.y)) }},
	ModeBinarySelect: {"binary_select", 3, exact, func(c call) *ir.Node { return c.Apply(ir.OpSelect, c.z, c.x, c.y) }},
	ModeCeil:         {"ceil", 1, reals, apply1(ir.OpCeil)},
	ModeCmpEq:        {"cmp_eq", 2, exact, apply2(ir.OpEq)},
	ModeCmpGe:        {"cmp_ge", 2, exact, swapped(ir.OpLe)},
	ModeCmpGt:        {"cmp_gt", 2, exact, swapped(ir.OpLt)},
	ModeCmpLe:        {"cmp_le", 2, exact, apply2(ir.OpLe)},
	ModeCmpLt:        {"cmp_lt", 2, exact, apply2(ir.OpLt)},
	ModeCmpNeq:       {"cmp_neq", 2, exact, apply2(ir.OpNe)},
	ModeDiv:          {"div", 2, numbers, apply2(ir.OpDiv)},
	ModeELUBwd:       {"elu_bwd", 2, reals, backward(call.eluDerivative)},
	ModeELU:          {"elu_fwd", 1, reals, call.elu},
	ModeErf:          {"erf", 1, reals, apply1(ir.OpErf)},
	ModeExp:          {"exp", 1, reals, apply1(ir.OpExp)},
	ModeFloor:        {"floor", 1, reals, apply1(ir.OpFloor)},
	ModeGELUTanhBwd:  {"gelu_approx_tanh_bwd", 2, reals, backward(call.geluTanhDerivative)},
	ModeGELUTanh:     {"gelu_approx_tanh_fwd", 1, reals, call.geluTanh},
	ModeGELUBwd:      {"gelu_bwd", 2, reals, backward(call.geluDerivative)},
	ModeGELU:         {"gelu_fwd", 1, reals, func(c call) *ir.Node { return c.mul(c.x, c.normalCDF(c.x)) }},
	ModeGenIndex:     {"gen_index", 1, asGiven, call.index},
	ModeIdentity:     {"identity", 1, asGiven, call.convert},
	ModeLog:          {"log", 1, reals, apply1(ir.OpLog)},
	ModeLogicalAnd:   {"logical_and", 2, truths, apply2(ir.OpAnd)},
	ModeLogicalNot:   {"logical_not", 1, truths, apply1(ir.OpNot)},
	ModeLogicalOr:    {"logical_or", 2, truths, apply2(ir.OpOr)},
	ModeMax:          {"max_op", 2, exact, apply2(ir.OpMax)},
	ModeMin:          {"min_op", 2, exact, apply2(ir.OpMin)},
	ModeMul:          {"mul", 2, numbers, apply2(ir.OpMul)},
	ModeNeg:          {"neg", 1, numbers, apply1(ir.OpNeg)},
	ModeReciprocal:   {"reciprocal", 1, reals, func(c call) *ir.Node { return c.div(c.num(1), c.x) }},
	ModeReLUBwd:      {"relu_bwd", 2, reals, backward(call.reluDerivative)},
	ModeReLU:         {"relu_fwd", 1, reals, call.relu},
	ModeRsqrt:        {"rsqrt", 1, reals, apply1(ir.OpRsqrt)},
	ModeSigmoidBwd:   {"sigmoid_bwd", 2, reals, backward(call.sigmoidDerivative)},
	ModeSigmoid:      {"sigmoid_fwd", 1, reals, call.sigmoid},
	ModeSin:          {"sin", 1, reals, apply1(ir.OpSin)},
	ModeSoftplusBwd:  {"softplus_bwd", 2, reals, backward(call.softplusDerivative)},
	ModeSoftplus:     {"softplus_fwd", 1, reals, call.softplus},
	ModeSqrt:         {"sqrt", 1, reals, apply1(ir.OpSqrt)},
	ModeSub:          {"sub", 2, numbers, apply2(ir.OpSub)},
	ModeSwishBwd:     {"swish_bwd", 2, reals, backward(call.swishDerivative)},
	ModeSwish:        {"swish_fwd", 1, reals, func(c call) *ir.Node { return c.gate(c.x, c.x, or(c.SwishBeta, 1)) }},
	ModeTan:          {"tan", 1, reals, apply1(ir.OpTan)},
	ModeTanhBwd:      {"tanh_bwd", 2, reals, backward(call.tanhDerivative)},
	ModeTanh:         {"tanh_fwd", 1, reals, apply1(ir.OpTanh)},
}

func (p *PointwiseOp) lower(l *lowering) {
	mode, inputs := &pointwiseModes[p.Mode], p.inputs()
	values := inputs[:min(len(inputs), 2)] // the third is a condition
	kind := l.floatType(values...)
	switch {
	case mode.domain == numbers:
		kind = l.workType(values...)
	case mode.domain == exact && allIntegers(values):
		kind = integerType(values)
	case mode.domain == truths:
		kind = tensor.Bool
	case mode.domain == asGiven:
		kind = l.read(p.In0).Type
	}
	var args [3]*ir.Node
	for i, t := range inputs {
		x := l.read(t)
		if extra := len(x.Dims) - len(p.Out.Dims); extra > 0 {
			x = l.Reshape(x, x.Dims[extra:])
		}
		args[i] = l.Cast(l.Broadcast(x, p.Out.shape()), [...]tensor.Type{kind, kind, tensor.Bool}[i])
	}
	l.write(p.Out, mode.lower(call{formula{l.Func, kind, p.Out.shape()}, p, args[0], args[1], args[2]}))
}

func or(parameter *float32, otherwise float64) float64 {
	if parameter == nil {
		return otherwise
	}
	return float64(*parameter)
}

func (c call) index() *ir.Node { return c.Index(c.dims, ir.Coords(c.dims)[*c.Axis]) }

func (c call) relu() *ir.Node {
	lower, upper, slope := or(c.Lower, 0), or(c.Upper, math.Inf(1)), or(c.Slope, 0)
	above, below := c.x, c.num(lower)
	if !math.IsInf(upper, 1) {
		above = c.Apply(ir.OpMin, c.x, c.num(upper))
	}
	if slope == 0 && lower <= upper {
		return c.Apply(ir.OpMax, above, below)
	}
	if slope != 0 {
		below = c.add(c.scale(c.sub(c.x, below), slope), below)
	}
	return c.when(c.x, ir.OpLe, lower, below, above)
}

func (c call) reluDerivative(x *ir.Node) *ir.Node {
	above := c.num(1)
	if c.Upper != nil {
		above = c.Apply(ir.OpSelect, c.Apply(ir.OpLt, c.num(or(c.Upper, 0)), x), c.num(0), above)
	}
	return c.when(x, ir.OpLe, or(c.Lower, 0), c.num(or(c.Slope, 0)), above)
}

func (c call) elu() *ir.Node {
	return c.when(c.x, ir.OpLe, 0, c.scale(c.Apply(ir.OpExpm1, c.x), or(c.ELUAlpha, 1)), c.x)
}

func (c call) eluDerivative(x *ir.Node) *ir.Node {
	return c.Apply(ir.OpSelect, c.Apply(ir.OpLt, c.num(0), x), c.num(1),
		c.scale(c.Apply(ir.OpExp, x), or(c.ELUAlpha, 1)))
}

// sigmoid is accurate far into its lower tail, which gate gives up for speed.
func (c call) sigmoid() *ir.Node {
	return c.Apply(ir.OpRcp, c.add(c.Apply(ir.OpExp, c.Apply(ir.OpNeg, c.x)), c.num(1)))
}

// gate returns a * sigmoid(k*x).
func (c call) gate(a, x *ir.Node, k float64) *ir.Node {
	return c.mul(a, c.Apply(ir.OpRcp, c.add(c.Apply(ir.OpExp2, c.scale(x, -k*math.Log2E)), c.num(1))))
}

func (c call) sigmoidDerivative(x *ir.Node) *ir.Node {
	s := c.gate(c.num(1), c.Apply(ir.OpAbs, x), -1) // the smaller of s and 1-s, so that nothing cancels
	return c.mul(s, c.sub(c.num(1), s))
}

func (c call) tanhDerivative(x *ir.Node) *ir.Node {
	return c.scale(c.sigmoidDerivative(c.scale(x, 2)), 4)
}

// gateDerivative is the derivative of x * sigmoid(u), given u and its own derivative.
func (c call) gateDerivative(x, u, du *ir.Node) *ir.Node {
	s := c.gate(c.num(1), u, 1)
	return c.add(s, c.mul(c.mul(x, c.mul(s, c.sub(c.num(1), s))), du))
}

func (c call) swishDerivative(x *ir.Node) *ir.Node {
	beta := or(c.SwishBeta, 1)
	return c.gateDerivative(x, c.scale(x, beta), c.num(beta))
}

func (c call) softplus() *ir.Node {
	beta := or(c.SoftplusBeta, 1)
	u := c.scale(c.x, beta)
	tail := c.Apply(ir.OpLog1p, c.Apply(ir.OpExp, c.Apply(ir.OpNeg, c.Apply(ir.OpAbs, u))))
	return c.div(c.add(c.Apply(ir.OpMax, u, c.num(0)), tail), c.num(beta))
}

func (c call) softplusDerivative(x *ir.Node) *ir.Node {
	return c.gate(c.num(1), x, or(c.SoftplusBeta, 1))
}

// tailExponent holds, from the highest power down, a polynomial p such that 2^p(t) is within 5e-8 of the normal
// distribution's share beyond t. It is a minimax fit over [0, 6.5], and falls without end after that.
var tailExponent = []float64{
	-1.7462634e-06, 2.793212e-05, -0.00013913633, -0.0002334398, 0.007167912, -0.052554123, -0.45919365, -1.1511064, -1,
}

// normalCDF needs no branch in floats, and half the instructions of erf.
func (c call) normalCDF(x *ir.Node) *ir.Node {
	if x.Type != tensor.F32 {
		return c.add(c.scale(c.Apply(ir.OpErf, c.scale(x, 1/math.Sqrt2)), 0.5), c.num(0.5))
	}
	t, p := c.Apply(ir.OpAbs, x), c.num(tailExponent[0])
	for _, coefficient := range tailExponent[1:] {
		p = c.add(c.mul(p, t), c.num(coefficient))
	}
	tail := c.Apply(ir.OpExp2, p)
	return c.when(x, ir.OpLt, 0, tail, c.sub(c.num(1), tail))
}

func (c call) geluDerivative(x *ir.Node) *ir.Node {
	density := c.scale(c.Apply(ir.OpExp, c.scale(c.mul(x, x), -0.5)), 1/(math.Sqrt2*math.SqrtPi))
	return c.add(c.normalCDF(x), c.mul(x, density))
}

// The approximate GELU is x * (1 + tanh(u/2)) / 2 = x * sigmoid(u), with u = geluLinear*x + geluCubic*x³.
const (
	geluLinear = 2 * math.Sqrt2 / math.SqrtPi
	geluCubic  = geluLinear * 0.044715
)

// quadratic returns a*x² + b.
func (c call) quadratic(x *ir.Node, a, b float64) *ir.Node {
	return c.add(c.scale(c.mul(x, x), a), c.num(b))
}

func (c call) geluTanh() *ir.Node {
	return c.gate(c.x, c.mul(c.x, c.quadratic(c.x, geluCubic, geluLinear)), 1)
}

func (c call) geluTanhDerivative(x *ir.Node) *ir.Node {
	return c.gateDerivative(x, c.mul(x, c.quadratic(x, geluCubic, geluLinear)), c.quadratic(x, 3*geluCubic, geluLinear))
}
