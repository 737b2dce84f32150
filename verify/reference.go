// Package verify checks compiled graphs against a float64 reference.
//
// The reference evaluates each operation from its definition, and shares no code with the compiler.
// Beside every value it carries a bound on how far a correct implementation may stray, given the types
// that the graph declares. So tolerances are not settings: they follow from the types, the length of
// each sum and the data.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"hipdnn/internal/num"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// bounded is an exact value, and how far from it a computed one may lie.
type bounded struct{ value, slack float64 }

// values holds a tensor in row-major order.
type values struct {
	dims []int
	data []bounded
	// narrow holds the 16-bit types of the tensors that these were computed from. One has less precision, the other less range.
	narrow []tensor.Type
	coded  bool // they come from floats of 8 bits or fewer, or were dequantised
	// shares says that they are quotients, such as a softmax, which attention may round before it divides.
	shares bool
}

func newValues(dims []int) *values {
	return &values{dims: dims, data: make([]bounded, num.Product(dims))}
}

// evaluation is the reference's work on one node.
type evaluation struct {
	ctx     context.Context
	node    *ops.Node
	tensors map[*ops.Tensor]*values
	arrays  map[*ops.Tensor]*tensor.Array // of the inputs
	liberties
}

// liberties are what an evaluation allows for besides the graph's types.
type liberties struct {
	shaker *rand.Rand // or nil: see [values.shake]
	shortcuts
}

// shortcuts are what a plan's products may do to their operands.
type shortcuts struct {
	tf32        bool // drop the low bits of floats
	flushHalves bool // take subnormal halves for zero
	roundHalves bool // round halves to bfloat16
}

// Reference computes a graph's outputs in float64, on all cores, and rounds them to their types.
// Inputs and outputs are found by their keys: see [ops.Port].
func Reference(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array) (map[string]*tensor.Array, error) {
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	exact, err := evaluate(ctx, g, inputs, liberties{})
	if err != nil {
		return nil, err
	}
	outputs := map[string]*tensor.Array{}
	for _, p := range g.Ports() {
		if p.Output {
			outputs[p.Key] = tensor.NewArray(p.Type, p.Dims...)
			for i, b := range exact[p.Tensor].data {
				outputs[p.Key].Set(i, b.value)
			}
		}
	}
	return outputs, nil
}

const mostElements = 1 << 31

// tooLong reports whether a node is an attention with too many scores in one head, all of which the reference would hold.
func tooLong(n *ops.Node) bool {
	op, _ := n.Op.(*ops.AttentionOp)
	if backward, ok := n.Op.(*ops.AttentionBackwardOp); ok {
		op = backward.Forward()
	}
	if op == nil {
		return false
	}
	keys := op.K.Dims[2]
	if op.PagesK != nil {
		keys *= op.PagesK.Elements() / op.Q.Dims[0]
	}
	return op.Q.Dims[2] > mostElements/4/keys
}

// evaluate returns the outputs of an expanded graph.
func evaluate(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array, allowed liberties) (map[*ops.Tensor]*values, error) {
	e := &evaluation{ctx: ctx, liberties: allowed, tensors: map[*ops.Tensor]*values{}}
	arrays, lastReader := map[*ops.Tensor]*tensor.Array{}, map[*ops.Tensor]*ops.Node{}
	e.arrays = arrays
	for _, n := range g.Nodes {
		if tooLong(n) {
			return nil, fmt.Errorf("%w: %v has too many scores in one head for the reference, which holds them all", ops.ErrUnsupported, n)
		}
		for _, t := range slices.Concat(n.Inputs(), n.Outputs()) {
			if lastReader[t] = n; t.Elements() > mostElements {
				return nil, fmt.Errorf("%w: %v is too large for the reference, which takes 16 bytes an element", ops.ErrUnsupported, t)
			}
		}
	}
	for _, p := range g.Ports() {
		if arrays[p.Tensor] = inputs[p.Key]; p.Output {
			delete(lastReader, p.Tensor)
		} else if err := inputs[p.Key].Fits(&p.Desc); err != nil && (p.Constant == nil || inputs[p.Key] != nil) {
			return nil, fmt.Errorf("%w: input %q: %w", ops.ErrShape, p.Key, err)
		}
	}
	for _, p := range g.Ports() {
		if err := e.ragged(p.Tensor).Check(); err != nil {
			return nil, fmt.Errorf("%w: tensor %q: %w", ops.ErrShape, p.Key, err)
		}
	}
	for _, e.node = range g.Nodes {
		for _, t := range e.node.Inputs() {
			if e.tensors[t] == nil {
				e.tensors[t] = e.load(t, cmp.Or(t.Data, arrays[t]))
			}
		}
		if !e.operate() {
			return nil, fmt.Errorf("%w: the reference lacks %v", ops.ErrUnsupported, e.node.Op)
		}
		for _, t := range e.node.Inputs() {
			if lastReader[t] == e.node {
				delete(e.tensors, t)
			}
		}
	}
	return e.tensors, ctx.Err()
}

// operate evaluates the current node, and reports whether it knows how.
func (e *evaluation) operate() bool {
	switch op := e.node.Op.(type) {
	case *ops.PointwiseOp:
		e.store(op.Out, e.pointwise(op))
	case *ops.MathOp:
		e.store(op.Y, e.math(op))
	case *ops.ReductionOp:
		e.store(op.Out, e.reduce(op.Mode, e.arithmetic(op.In), e.tensors[op.In], op.Out.Dims))
	case *ops.MatMulOp:
		e.store(op.C, e.matMul(op))
	case *ops.ConvOp:
		e.store(op.Y, e.conv(op))
	case *ops.ConvDataGradOp:
		e.store(op.DX, e.convDataGrad(op))
	case *ops.ConvFilterGradOp:
		e.store(op.DW, e.convFilterGrad(op))
	case *ops.ResampleOp:
		e.resample(op)
	case *ops.ResampleBackwardOp:
		e.resampleBackward(op)
	case *ops.SoftmaxOp:
		e.softmax(op)
	case *ops.RopeOp:
		e.rope(op)
	case *ops.AttentionOp:
		e.attention(op)
	case *ops.AttentionBackwardOp:
		e.attentionBackward(op)
	case *ops.DequantizeOp:
		e.dequantize(op)
	case *ops.QuantizeOp:
		e.quantize(op)
	case *ops.GroupedMatMulOp:
		e.store(op.Output, e.groupedMatMul(op))
	case *ops.GroupedMatMulBackwardOp:
		e.store(op.DWeight, e.groupedMatMulBackward(op))
	default:
		return e.normalise() || e.rearrange()
	}
	return true
}

// parallel calls work on ranges that cover 0 to n, of about the given cost for each item.
func (e *evaluation) parallel(n, cost int, work func(from, to int)) {
	const chunkCost = 1 << 16
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for from, step := 0, num.CeilDiv(chunkCost, cost); from < n && e.ctx.Err() == nil; from += step {
		group.Go(func() error {
			work(from, min(from+step, n))
			return nil
		})
	}
	_ = group.Wait() // the work cannot fail
}

func (e *evaluation) load(t *ops.Tensor, a *tensor.Array) *values {
	v := newValues(t.Dims)
	v.derivesFrom(t.Type)
	if a == nil {
		v.data[0].value = t.Type.Round(*t.Constant)
		return v
	}
	if t.Bytes() < t.DenseBytes() || slices.Contains(t.Strides, 0) || t.Ragged != nil {
		// Where elements share an address, the last one written is what a kernel sees.
		buffer := make([]byte, e.ragged(t).Bytes())
		e.ragged(t).Scatter(buffer, a.Data)
		a = e.ragged(t).Gather(buffer)
	}
	e.parallel(len(v.data), 1, func(from, to int) {
		for i := from; i < to; i++ {
			v.data[i].value = a.At(i)
		}
	})
	return v
}

func (e *evaluation) ragged(t *ops.Tensor) tensor.Ragged {
	return t.Layout(func(input *ops.Tensor) *tensor.Array { return e.arrays[input] })
}

func (v *values) derivesFrom(types ...tensor.Type) {
	for _, t := range types {
		if t.IsSmallFloat() {
			v.coded, t = true, tensor.BF16
		}
		if t.Size() == 2 && !slices.Contains(v.narrow, t) {
			v.narrow = append(v.narrow, t)
		}
	}
}

// store makes v the value of t, with the error of converting it to t's type.
func (e *evaluation) store(t *ops.Tensor, v *values) {
	switch op := e.node.Op.(type) {
	case *ops.SoftmaxOp:
		v.shares = t.Virtual
	case *ops.PointwiseOp:
		v.shares = t.Virtual && (op.Mode == ops.ModeDiv || op.Mode == ops.ModeMul && e.tensors[op.In1].shares || op.Mode == ops.ModeIdentity && e.tensors[op.In0].shares)
	case *ops.ReshapeOp:
		v.shares = t.Virtual && e.tensors[op.X].shares
	}
	v.derivesFrom(t.Type)
	for _, x := range e.node.Inputs() {
		v.derivesFrom(e.tensors[x].narrow...)
		v.coded = v.coded || e.tensors[x].coded
	}
	e.parallel(len(v.data), 4, func(from, to int) {
		for i := from; i < to; i++ {
			if t.Virtual && t.Type.IsFloat() && !t.Type.IsSmallFloat() {
				v.data[i] = v.data[i].mayRound(t.Type)
			} else {
				v.data[i] = v.data[i].rounded(t.Type)
			}
		}
	})
	if e.shaker != nil {
		v.shake(t.Type, e.shaker)
	}
	for block := 0; t.Ragged != nil && block < t.Dims[0]*t.Dims[1]; block++ {
		_, count := e.ragged(t).Rows(block / t.Dims[1])
		size := num.Product(t.Dims[2:])
		clear(v.data[block*size:][count*size/t.Dims[2] : size])
	}
	e.tensors[t] = v
}

// rounded converts b to a type. Conversions keep order, so the ends of the range give the new ends.
func (b bounded) rounded(t tensor.Type) bounded {
	out := bounded{value: t.Round(b.value)}
	if b.slack > 0 {
		out.slack = max(distance(t.Round(b.value-b.slack), out.value), distance(t.Round(b.value+b.slack), out.value))
		switch {
		case t == tensor.Bool && b.mayBe(0):
			out.slack = 1
		case math.IsInf(b.slack, 1):
			out.slack = b.slack
		case out == bounded{} && t.IsFloat() && b.mayBe(0): // its sign is open, which a division would show
			out.slack = math.SmallestNonzeroFloat64
		}
	}
	return out
}

// mayRound allows for a conversion that the compiler is free to leave out.
func (b bounded) mayRound(t tensor.Type) bounded {
	r := b.rounded(t)
	return bounded{b.value, max(b.slack, distance(r.value, b.value)+r.slack)}
}

// distance is |a-b|, where equal infinities and two NaNs do not differ, and a NaN differs without limit from the rest.
func distance(a, b float64) float64 {
	switch d := math.Abs(a - b); {
	case !math.IsNaN(d):
		return d
	case a == b || math.IsNaN(a) && math.IsNaN(b):
		return 0
	}
	return math.Inf(1)
}

// arithmetic describes the type in which a node computes.
type arithmetic struct {
	integer bool // 32 bits, wrapping
	kind    tensor.Type
	epsilon float64
}

// arithmetic returns the least that the node promises for some inputs. The 16-bit compute types
// are computed as f32.
func (e *evaluation) arithmetic(inputs ...*ops.Tensor) arithmetic {
	a := arithmetic{integer: !e.node.ComputeType.IsFloat(), kind: tensor.F32}
	for _, t := range inputs {
		if a.integer = a.integer && !t.Type.IsFloat(); t.Type == tensor.I64 {
			a.kind = tensor.F64
		}
	}
	if e.node.ComputeType.Size() == 8 || a.kind == tensor.F64 {
		a.kind, a.integer = tensor.F64, false
	}
	a.epsilon = a.kind.Epsilon()
	return a
}

// result adds to a value's slack the given number of roundings of a magnitude, and allows for
// underflow and overflow in the type.
func (a arithmetic) result(b bounded, roundings, magnitude float64) bounded {
	if roundings == 0 || math.IsInf(b.value, 0) || math.IsNaN(b.value) {
		return b
	}
	b.slack += roundings * (a.epsilon*magnitude + a.kind.MinNormal())
	if _, largest := a.kind.Limits(); !(math.Abs(b.value)+b.slack <= largest) {
		b.slack = math.Inf(1)
	}
	return b
}

// sumRoundings returns how many roundings of the sum of the terms' magnitudes cover a sum of n terms in any order.
// The errors of the n additions mostly cancel, so they grow as the square root.
func sumRoundings(n int) float64 { return 4 + 2*math.Sqrt(float64(n)) }

// wrap reduces an integer to 32 bits.
func wrap(v float64) float64 { return float64(int32(int64(v))) }

// offsets returns the row-major positions, under some strides, of every coordinate within dims.
func offsets(dims, strides []int) []int {
	all := []int{0}
	for axis, n := range dims {
		next := make([]int, 0, len(all)*n)
		for _, base := range all {
			for i := range n {
				next = append(next, base+i*strides[axis])
			}
		}
		all = next
	}
	return all
}

// position returns the address, under some strides, of the coordinate with row-major number i.
func position(i int, dims, strides []int) (at int) {
	for axis := len(dims) - 1; axis > 0; axis-- {
		at, i = at+i%dims[axis]*strides[axis], i/dims[axis]
	}
	return at + i*strides[0]
}
