// Package verify checks compiled graphs against a float64 reference.
//
// The reference evaluates each operation from its definition, and shares no code with the compiler. Beside every value
// it carries a bound on how far a correct implementation may stray, given the types that the graph declares. So
// tolerances are not settings: they follow from the types, the length of each sum and the data.
//
// Bounds grow with every operation. So wherever a program leaves a tensor of the graph in memory, the check compares it
// there, and the reference goes on from the program's own values. Each kernel is then judged on its actual inputs.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// evaluation is one pass of the reference over a graph.
type evaluation struct {
	ctx       context.Context
	node      *ops.Node // the current one
	tensors   map[*ops.Tensor]*values
	arrays    map[*ops.Tensor]*tensor.Array // of the inputs
	method    method
	mustRound map[*ops.Tensor]bool

	eager    bool  // the current node is evaluated in full, at once
	badIndex error // the first that is out of range
}

// method says how a graph is evaluated.
type method struct {
	errors    errorModel
	seed      uint32 // of the perturbations
	shortcuts shortcuts
	spent     *atomic.Int64 // if only samples will be needed, the work that they have taken
	// stored, unless it is nil, sees each result, and returns what later nodes are to read in its place.
	stored func(t *ops.Tensor, v *values) *values
}

// errorModel is what an evaluation does about rounding errors.
type errorModel uint8

const (
	ignoreErrors  errorModel = iota
	boundErrors              // carries their bounds along
	perturbValues            // commits them: see [bounded.perturbed]
	dither                   // does that too, and moves every 16-bit float as if it had been rounded the other way
)

// shortcuts are what a plan's products may do to their operands.
type shortcuts struct {
	tf32        bool // drop the low bits of floats
	flushHalves bool // take subnormal halves for zero
	roundHalves bool // round halves to bfloat16
	roundStates bool // run a delta rule on the matrix cores
	shortenSums bool // keep 14 bits of a short sum of 8-bit floats
}

// Reference computes a graph's outputs in float64, on all cores, and rounds them to their types.
// Inputs and outputs are found by their keys: see [ops.Port]. What a partial output held may be among the inputs.
func Reference(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array) (map[string]*tensor.Array, error) {
	g, err := g.For(inputs)
	if err != nil {
		return nil, err
	}
	if g, err = g.Expand(); err != nil {
		return nil, err
	}
	e, err := evaluate(ctx, g, inputs, method{})
	if err != nil {
		return nil, err
	}
	outputs := map[string]*tensor.Array{}
	for _, p := range g.Ports() {
		if p.Output {
			outputs[p.Key] = tensor.NewArray(p.Type, p.Dims...)
			for i := range p.Elements() {
				e.tensors[p.Tensor].at(i).put(outputs[p.Key], i)
			}
		}
	}
	if e.badIndex != nil {
		return nil, e.badIndex
	}
	return outputs, nil
}

// evaluate walks over an expanded graph. In the end the evaluation holds the outputs.
func evaluate(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array, m method) (*evaluation, error) {
	if err := admit(g, m.spent == nil); err != nil {
		return nil, err
	}
	e := &evaluation{ctx: ctx, method: m, tensors: map[*ops.Tensor]*values{}, arrays: map[*ops.Tensor]*tensor.Array{}}
	e.mustRound = g.MustRound()
	if err := e.takeInputs(g, inputs); err != nil {
		return nil, err
	}
	lastReader := map[*ops.Tensor]*ops.Node{}
	for _, n := range g.Nodes {
		for _, t := range n.Inputs() {
			if t.Virtual || t.Data != nil {
				lastReader[t] = n
			}
		}
	}
	for _, n := range g.Nodes {
		e.enter(n)
		if !e.operate() {
			return nil, fmt.Errorf("%w: the reference lacks %v", ops.ErrUnsupported, n.Op)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		for _, t := range n.Inputs() {
			if lastReader[t] == n {
				delete(e.tensors, t)
			}
		}
	}
	return e, nil
}

func (e *evaluation) takeInputs(g *ops.Graph, inputs map[string]*tensor.Array) error {
	if err := plan.RefuseFixed(g.FixedInputs, inputs); err != nil {
		return fmt.Errorf("%w: %w", ops.ErrInvalid, err)
	}
	for _, p := range g.Ports() {
		if p.Output && !p.Partial || (p.Constant != nil || p.Partial) && inputs[p.Key] == nil {
			continue
		}
		if err := inputs[p.Key].Fits(&p.Desc); err != nil {
			return fmt.Errorf("%w: input %q: %w", ops.ErrShape, p.Key, err)
		}
		e.arrays[p.Tensor] = inputs[p.Key]
	}
	for _, p := range g.Ports() {
		if err := e.ragged(p.Tensor).Check(); err != nil {
			return fmt.Errorf("%w: tensor %q: %w", ops.ErrShape, p.Key, err)
		}
	}
	return nil
}

// enter makes a node the current one. Behind several products in a row even one sample needs most elements, so from
// there on whole tensors are computed, and freed in turn.
func (e *evaluation) enter(n *ops.Node) {
	const deep = 4
	e.node, e.eager = n, e.method.spent == nil
	for _, t := range n.Inputs() {
		if e.tensors[t] == nil {
			e.tensors[t] = e.load(t, cmp.Or(t.Data, e.arrays[t]))
		}
		e.eager = e.eager || e.tensors[t].depth >= deep
	}
}

// operate evaluates the current node, and reports whether it knows how.
func (e *evaluation) operate() bool {
	if outputs := e.node.Outputs(); !slices.ContainsFunc(outputs, hasElements) {
		for _, t := range outputs {
			e.tensors[t] = valuesOf(tensor.NewArray(t.Type, t.Dims...), t.Dims)
		}
		return true
	}
	switch op := e.node.Op.(type) {
	case *ops.AddDimOp:
		e.addDim(op)
	case *ops.PointwiseOp:
		e.store(op.Out, e.pointwise(op))
	case *ops.MathOp:
		e.store(op.Y, e.math(op))
	case *ops.MaterialiseOp:
		e.store(op.Y, &values{dims: op.Y.Dims, cost: e.inputCost(), at: e.tensors[op.X].broadcast(op.Y.Dims)})
	case *ops.BitcastOp:
		e.store(op.Y, e.bitcast(op))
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
	case *ops.CheckIndexOp:
		e.checkIndex(op)
	case *ops.ScatterOp:
		e.scatter(op)
	case *ops.UpdateSliceOp:
		e.updateSlice(op)
	case *ops.SortOp:
		e.sort(op)
	case *ops.TopKOp:
		e.sort(op.AsSort())
	case *ops.IndexSelectOp:
		e.checkIndices(op.Indices, op.X.Dims[op.Axis])
		e.take(op.AsGather())
	case *ops.GatherOp:
		e.take(op)
	case *ops.PagedCacheStoreOp:
		e.pagedCacheStore(op)
	case *ops.RoutingOp:
		e.routing(op)
	case *ops.GdnOp:
		e.gdn(op)
	case *ops.KdaOp:
		e.kda(op)
	case *ops.CausalConvOp:
		e.causalConv(op)
	case *ops.CumSumOp:
		e.cumSum(op)
	case *ops.UniformOp:
		e.uniform(op)
	case *ops.GroupedMatMulOp:
		e.store(op.Output, e.groupedMatMul(op))
	case *ops.GroupedMatMulBackwardOp:
		e.store(op.DWeight, e.groupedMatMulBackward(op))
	default:
		return e.normalise() || e.rearrange()
	}
	return true
}

func hasElements(t *ops.Tensor) bool { return t.Elements() > 0 }

func (e *evaluation) load(t *ops.Tensor, a *tensor.Array) *values {
	switch {
	case a == nil:
		a = tensor.From(t.Type, []float64{*t.Constant})
	case t.Bytes() < t.DenseBytes() || slices.Contains(t.Strides, 0) || t.Ragged != nil:
		// Where elements share an address, the last one written is what a kernel sees.
		buffer := make([]byte, e.ragged(t).Bytes())
		e.ragged(t).Scatter(buffer, a.Data)
		a = e.ragged(t).Gather(buffer)
	}
	v := valuesOf(a, t.Dims)
	if e.method.errors == dither && t.Data != nil {
		v.at = func(i int) bounded { return e.dithered(t, i, elementOf(a, i)) }
	}
	v.derivesFrom(t.Type)
	return v
}

// contentsBefore returns the elements of a result that its node does not write: see [ops.Node.PartialOutputs].
func (e *evaluation) contentsBefore(t *ops.Tensor) func(i int) bounded {
	if before := e.arrays[cmp.Or(t.Replaces, t)]; before != nil {
		return valuesOf(before, t.Dims).at
	}
	return func(int) bounded { return bounded{} }
}

func valuesOf(a *tensor.Array, dims []int) *values {
	return &values{dims: dims, cost: readCost, at: func(i int) bounded { return elementOf(a, i) }}
}

func (e *evaluation) ragged(t *ops.Tensor) tensor.Ragged {
	return t.Layout(func(input *ops.Tensor) *tensor.Array { return e.arrays[input] })
}

// inputCost returns the cost of reading one element of each of the current node's inputs.
func (e *evaluation) inputCost() (cost int) {
	for _, t := range e.node.Inputs() {
		cost += e.tensors[t].cost
	}
	return cost
}

// store makes v the value of t, with the error of converting it to t's type.
func (e *evaluation) store(t *ops.Tensor, v *values) {
	convert := func(i int) bounded { return v.at(i).rounded(t.Type) }
	optional := e.mayStayUnrounded(t)
	switch {
	case e.method.errors == perturbValues:
		convert = func(i int) bounded { return v.at(i).perturbed(e.seedOf(t), i).rounded(t.Type) }
	case e.method.errors == dither:
		convert = func(i int) bounded { return e.dithered(t, i, v.at(i).perturbed(e.seedOf(t), i).rounded(t.Type)) }
	case e.method.errors == boundErrors && optional:
		convert = func(i int) bounded { return v.at(i).mayRound(t.Type) }
	case e.method.errors == ignoreErrors && optional:
		convert = func(i int) bounded { return bounded{value: v.at(i).value} }
	case e.method.errors == ignoreErrors:
		convert = func(i int) bounded { return v.at(i).converted(t.Type) }
	}
	out := e.fill(t.Dims, v.cost+stepCost/2, e.liveRows(t, convert))
	out.traits = e.traitsOf(t, v.traits)
	if e.method.stored != nil {
		out = e.method.stored(t, out)
	}
	e.tensors[t] = out
}

// mayStayUnrounded reports whether a result may be held more precisely than its type.
func (e *evaluation) mayStayUnrounded(t *ops.Tensor) bool {
	return t.Virtual && t.Type.IsFloat() && !t.Type.IsSmallFloat() && !e.mustRound[t]
}

// liveRows makes the rows that a ragged tensor lacks zero.
func (e *evaluation) liveRows(t *ops.Tensor, element func(i int) bounded) func(i int) bounded {
	if t.Ragged == nil {
		return element
	}
	counts, rowSize := make([]int, t.Dims[0]), num.Product(t.Dims[3:])
	for batch := range counts {
		_, counts[batch] = e.ragged(t).Rows(batch)
	}
	return func(i int) bounded {
		if row := i / rowSize; row%t.Dims[2] >= counts[row/t.Dims[2]/t.Dims[1]] {
			return bounded{}
		}
		return element(i)
	}
}

// traitsOf adds those of the current node and its inputs to what a result has of its own.
func (e *evaluation) traitsOf(t *ops.Tensor, own traits) traits {
	own.narrow = slices.Clone(own.narrow)
	own.derivesFrom(t.Type)
	for _, x := range e.node.Inputs() {
		in := e.tensors[x]
		own.derivesFrom(in.narrow...)
		own.coded, own.depth = own.coded || in.coded, max(own.depth, in.depth)
		own.jumps = own.jumps || in.jumps ||
			x.Virtual && x.Type.IsFloat() && (!t.Type.IsFloat() || t.Type.IsSmallFloat())
	}
	switch op := e.node.Op.(type) {
	case *ops.SoftmaxOp:
		own.shares = t.Virtual
	case *ops.PointwiseOp:
		passesOn := op.Mode == ops.ModeMul && e.tensors[op.In1].shares ||
			op.Mode == ops.ModeIdentity && e.tensors[op.In0].shares
		own.shares = t.Virtual && (op.Mode == ops.ModeDiv || passesOn)
		truncates := !t.Type.IsFloat() && define(op).integer == nil // whatever its inputs are, it computes in floats
		own.jumps = own.jumps || truncates || op.Mode == ops.ModeFloor || op.Mode == ops.ModeCeil ||
			op.Mode == ops.ModeReLUBwd || op.Mode == ops.ModeTan
	case *ops.MathOp:
		own.jumps = own.jumps || op.Function == ops.FuncRound
	case *ops.BitcastOp:
		own.jumps = true
	case *ops.ReshapeOp:
		own.shares = t.Virtual && e.tensors[op.X].shares
	}
	if multiplications(e.node) > 0 {
		own.depth++
	}
	return own
}
