package compose

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// rewrite makes a node right on padded tensors, whose padding may hold anything.
func (p *padder) rewrite(n *ops.Node) {
	out := n.Outputs()[0]
	var result *Value // takes the node's place, unless it is nil
	switch op := n.Op.(type) {
	case *ops.PointwiseOp, *ops.MathOp, *ops.BitcastOp, *ops.TransposeOp, *ops.CumSumOp, *ops.UniformOp,
		*ops.MaterialiseOp:
	case *ops.AddDimOp:
		if p.isCounted(op.Value) {
			result = p.value(op.X).Add(p.length(dim.Expr(op.Value)))
		}
	case *ops.ReductionOp:
		result = p.reduction(op)
	case *ops.MatMulOp:
		op.A, op.B = p.masked(op.A, 0, len(op.A.Dims)-1).T, p.masked(op.B, 0, len(op.B.Dims)-2).T
	case *ops.SoftmaxOp:
		op.P = p.masked(op.P, -Infinity, len(op.P.Dims)-1).T
	case *ops.SortOp:
		op.X, op.Count = p.masked(op.X, lastInOrder(op), op.Axis).T, op.Values.Dims[op.Axis]
	case *ops.ReshapeOp:
		result = p.reshape(op)
	case *ops.ViewOp:
		result = p.view(op)
	case *ops.ConcatOp:
		result = p.concat(op)
	case *ops.GatherOp:
		op.Indices = p.places(op.Indices, op.X, op.Axis).T
	case *ops.CheckIndexOp:
		p.checkIndex(op)
	case *ops.ScatterOp:
		result = p.scatter(op)
	default:
		p.needOnlyACountedBatch(n)
	}
	if result != nil {
		n.Op, n.ComputeType = &ops.PointwiseOp{Mode: ops.ModeIdentity, In0: result.T, Out: out},
			result.Writer().ComputeType
	}
}

// needOnlyACountedBatch serves the operations that treat each place along axis 0 on its own.
func (p *padder) needOnlyACountedBatch(n *ops.Node) {
	first := 0
	switch n.Op.(type) {
	case *ops.ConvOp, *ops.ConvDataGradOp, *ops.ResampleOp, *ops.BatchNormVarianceOp, *ops.AttentionOp:
		first = 1
	case *ops.LayerNormOp, *ops.RMSNormOp:
		if p.isCounted(p.live[n.Inputs()[1]]...) {
			break
		}
		return // since the scale spans the axes that they reduce
	}
	for _, t := range slices.Concat(n.Inputs(), n.Outputs()) {
		if p.isCounted(p.live[t][first:]...) {
			Refuse(ops.ErrUnsupported, "%v of %q along an axis whose length depends on data", n.Op, n.Name)
		}
	}
}

func lastInOrder(op *ops.SortOp) float64 {
	switch {
	case op.Descending:
		return -Infinity
	case op.X.Type.IsFloat():
		return math.NaN()
	}
	return Infinity
}

func (p *padder) reduction(op *ops.ReductionOp) *Value {
	live := p.live[op.In]
	axes := slices.DeleteFunc(num.Range(0, len(live)), func(axis int) bool {
		return p.live[op.Out][axis] == live[axis]
	})
	if !p.isCounted(num.Pick(live, axes)...) {
		return nil
	} else if op.Mode != ops.ReduceAvg {
		op.In = p.masked(op.In, Identity(op.Mode), axes...).T
		return nil
	}
	return p.masked(op.In, 0, axes...).Sum(axes...).Div(p.length(dim.Expr(dim.Product(num.Pick(live, axes)...))))
}

// keepsPadding reports whether a reshape of the padded tensor leaves every element where it belongs.
func (p *padder) keepsPadding(op *ops.ReshapeOp) bool {
	from, to := p.live[op.X], p.live[op.Y]
	longer := func(dims []int) []int {
		return slices.DeleteFunc(slices.Clone(dims), func(n int) bool { return n == 1 })
	}
	if !p.isCounted(from...) || slices.Equal(longer(from), longer(to)) {
		return true
	}
	counted := func(n int) bool { return p.isCounted(n) }
	i, j := slices.IndexFunc(from, counted), slices.IndexFunc(to, counted)
	return j >= 0 && !p.isCounted(from[i+1:]...) && !p.isCounted(to[j+1:]...) &&
		dim.Product(from[:i]...) == dim.Product(to[:j]...) && op.X.Elements() == op.Y.Elements()
}

func (p *padder) reshape(op *ops.ReshapeOp) *Value {
	if p.keepsPadding(op) {
		return nil
	}
	flat := p.Scalar(tensor.I32, 0)
	for axis := range op.Y.Dims {
		flat = flat.Mul(p.extent(op.Y, axis)).Add(p.value(op.Y).Along(axis))
	}
	coordinates := make([]*Value, len(op.X.Dims))
	for axis := range slices.Backward(op.X.Dims) {
		length := p.extent(op.X, axis).AtLeast(1)
		coordinates[axis], flat = IntegerRemainder(flat, length, false), flat.Div(length)
	}
	return p.elements(op.X, coordinates, 0).Expand(op.Y.Dims)
}

// elements reads t at some coordinates, which broadcast together.
func (p *padder) elements(t *ops.Tensor, coordinates []*Value, outside float64) *Value {
	flat, inside := p.Scalar(tensor.I32, 0), p.Scalar(tensor.Bool, 1)
	for axis, at := range coordinates {
		flat, inside = flat.Mul(t.Dims[axis]).Add(at), inside.And(at.Within(p.extent(t, axis)))
	}
	return p.value(t).Reshape(t.Elements()).Gather(0, flat).Where(inside, outside)
}

func (p *padder) view(op *ops.ViewOp) *Value {
	outside := 0.0
	if op.Value != nil {
		outside = float64(*op.Value)
	}
	if !p.isCounted(op.Start...) {
		op.X = p.masked(op.X, outside, num.Range(0, len(op.X.Dims))...).T
		return nil
	}
	coordinates := make([]*Value, len(op.X.Dims))
	for axis, start := range op.Start {
		coordinates[axis] = p.length(dim.Expr(start))
	}
	for own, axis := range op.Axes {
		coordinates[axis] = coordinates[axis].Add(p.value(op.Y).Along(own).Mul(op.Steps[own]))
	}
	return p.elements(op.X, coordinates, outside).Expand(op.Y.Dims)
}

func (p *padder) concat(op *ops.ConcatOp) *Value {
	if !p.isCounted(p.live[op.Y][op.Axis]) {
		return nil
	}
	at, first := p.Iota(op.Y.Dims[op.Axis], 0), p.extent(op.A, op.Axis)
	second := p.value(op.B).Gather(op.Axis, at.Sub(first))
	padded := p.value(op.A).Window(make([]int, len(op.Y.Dims)), op.Y.Dims, 0)
	return padded.Where(at.Less(first).Beside(second, op.Axis), second)
}

// places resolves indices into an axis of t that count from its true end. Those out of range lie beyond the padding.
func (p *padder) places(indices, t *ops.Tensor, axis int) *Value {
	at := p.value(indices)
	if !p.isCounted(p.live[t][axis]) {
		return at
	}
	at = at.Unless(at.Less(0), at.Add(p.extent(t, axis)))
	return at.Where(at.Within(p.extent(t, axis)), t.Dims[axis])
}

func (p *padder) checkIndex(op *ops.CheckIndexOp) {
	at, every := p.value(op.X), num.Range(0, len(op.X.Dims))
	if p.isCounted(op.Length) {
		length := p.length(dim.Expr(op.Length))
		op.Length = dim.Most(op.Length)
		at = at.Where(at.Add(length).Within(length.Mul(2)), op.Length)
		p.live[at.T] = p.live[op.X]
	}
	op.X = p.masked(at.T, 0, every...).T
}

// scatter sends the updates in the padding to a slice that it adds for them.
func (p *padder) scatter(op *ops.ScatterOp) *Value {
	if !p.isCounted(p.live[op.Indices]...) && !p.isCounted(p.live[op.X][op.Axis]) {
		return nil
	}
	x, origin := p.value(op.X), make([]int, len(op.X.Dims))
	spare, at := x.Dims[op.Axis], p.places(op.Indices, op.X, op.Axis).Position(x.Dims[op.Axis])
	for axis := range at.Dims {
		at = at.Where(at.Along(axis).Less(p.extent(op.Indices, axis)), spare)
	}
	wider := x.Window(origin, With(x.Dims, op.Axis, dim.Sum(spare, 1)), 0)
	scatter := ops.Scatter
	if op.Add {
		scatter = ops.ScatterAdd
	}
	return p.Shaped(scatter(wider.T, op.Axis, at.T, op.Updates)).Window(origin, x.Dims, 0)
}
