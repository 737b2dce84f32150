package optimize

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// stored returns how t lies in a constant of floats, if it only rearranges one.
func (e *editor) stored(t *ops.Tensor) (w weights, ok bool) {
	if t.Data != nil {
		return weights{
			source: t.Data, name: t.Name, dims: t.Dims, strides: tensor.Packed(t.Dims),
		}, t.Type == tensor.F32 || t.Type.IsHalf()
	}
	n := e.writers[t]
	if n == nil || !moves(n) || n.UsesSizes() {
		return w, false
	}
	x := n.Inputs()[0]
	if w, ok = e.stored(x); !ok || x.Type != t.Type {
		return w, false
	}
	switch op := n.Op.(type) {
	case *ops.TransposeOp:
		w.strides = num.Pick(w.strides, op.Axes)
	case *ops.ReshapeOp:
		ok, w.strides = slices.Equal(w.strides, tensor.Packed(w.dims)), tensor.Packed(t.Dims)
	case *ops.ViewOp:
		first, last, steps := slices.Clone(op.Start), slices.Clone(op.Start), slices.Clone(op.Steps)
		for i, axis := range op.Axes {
			first[axis] += min(steps[i], 0) * (t.Dims[i] - 1)
			last[axis] += max(steps[i], 0) * (t.Dims[i] - 1)
			steps[i] *= w.strides[axis]
		}
		for axis, start := range op.Start {
			ok, w.start = ok && first[axis] >= 0 && last[axis] < x.Dims[axis], w.start+start*w.strides[axis]
		}
		w.strides = steps
	}
	w.dims = t.Dims
	return w, ok && t.Elements() <= w.source.Len()
}

// typeFor returns the type in which weights are kept.
func (e *editor) typeFor(t tensor.Type) tensor.Type {
	if t == tensor.F32 && e.precision != 0 {
		return e.precision
	}
	return t
}

// laid adds weights as one constant, with their axes in an order from slowest to fastest, and joined along the slowest.
func (e *editor) laid(order []int, parts ...weights) *ops.Tensor {
	for i, w := range parts {
		parts[i] = w.transposed(order)
	}
	a, err := e.pool.join(e.typeFor(parts[0].source.Type), parts)
	if err != nil {
		e.fail(ops.ErrUnsupported, "%w", err)
	}
	t := e.g.Const(parts[0].name, a)
	if slices.IsSorted(order) {
		return t
	}
	back := make([]int, len(order))
	for i, axis := range order {
		back[axis] = i
	}
	return ops.Transpose(t, back...)
}

// filterOrder makes channels the fastest axis, as they are in every image that a convolution writes.
func filterOrder(w *ops.Tensor) []int {
	taps := num.Range(2, len(w.Dims))
	if w.Dims[1] == 1 {
		return append(taps, 1, 0)
	}
	return slices.Concat([]int{0}, taps, []int{1})
}

// added returns the constant that alone is added to y and has some dims or one element, and the sum.
func (e *editor) added(y *ops.Tensor, dims ...int) (bias, sum *ops.Tensor) {
	op := onlyReader[*ops.PointwiseOp](e, y)
	if op == nil || op.Mode != ops.ModeAdd {
		return nil, y
	}
	bias = partner(op, y)
	if !Fixed(e.bare(bias)) || !slices.Equal(bias.Dims, dims) && (bias.Constant == nil || len(bias.Dims) > len(dims)) {
		return nil, y
	}
	return bias, op.Out
}

// foldBatchNorms scales the filters of a convolution that a batch norm follows, and leaves a bias.
func (e *editor) foldBatchNorms() {
	for _, n := range e.g.Nodes {
		conv, _ := n.Op.(*ops.ConvOp)
		if conv == nil {
			continue
		}
		perChannel := append([]int{conv.Y.Dims[1]}, slices.Repeat([]int{1}, len(conv.Y.Dims)-2)...)
		bias, y := e.added(conv.Y, perChannel...)
		norm := onlyReader[*ops.BatchNormVarianceOp](e, y)
		w, ok := e.stored(conv.W)
		if !ok || norm == nil || norm.X != y || e.floats.products[n.Op] {
			continue
		}
		if lists, ok := e.normLists(norm, bias); ok {
			var shifts []float64
			w.factors, shifts = normFactors(lists, e.number(norm.Epsilon))
			w.steps = append([]int{1}, make([]int, len(w.dims)-1)...)
			folded := ops.Conv(conv.X, e.laid(filterOrder(conv.W), w), conv.ConvParams)
			e.replace(norm.Y, ops.Add(folded, Constant(e.g, tensor.From(tensor.F32, shifts, perChannel...))))
		}
	}
}

// normLists returns a norm's parameters and a bias before it, for each channel, if they are all constants.
func (e *editor) normLists(norm *ops.BatchNormVarianceOp, bias *ops.Tensor) (lists [5][]float64, areConstant bool) {
	for i, t := range []*ops.Tensor{norm.Scale, norm.Bias, norm.Mean, norm.Variance, bias} {
		lists[i] = e.list(t, norm.X.Dims[1])
		if lists[i] == nil {
			return lists, false
		}
	}
	return lists, true
}

// foldLoneBatchNorms turns each other batch norm of 16-bit floats into one multiply-add, which is cheap enough for the
// prologue of a convolution. In floats it would lose bits where the mean is far from zero.
func (e *editor) foldLoneBatchNorms() {
	for _, n := range e.g.Nodes {
		norm, _ := n.Op.(*ops.BatchNormVarianceOp)
		if norm == nil || !e.typeFor(norm.X.Type).IsHalf() || dim.IsSymbolic(norm.X.Dims[1]) {
			continue
		}
		if lists, ok := e.normLists(norm, nil); ok {
			perChannel := append([]int{norm.X.Dims[1]}, slices.Repeat([]int{1}, len(norm.X.Dims)-2)...)
			factors, shifts := normFactors(lists, e.number(norm.Epsilon))
			scaled := ops.Mul(norm.X, Constant(e.g, tensor.From(tensor.F32, factors, perChannel...))).As(tensor.F32)
			e.replace(norm.Y, ops.Add(scaled, Constant(e.g, tensor.From(tensor.F32, shifts, perChannel...))))
		}
	}
}

// list returns some values of a constant, zeros for no tensor, and otherwise nil.
func (e *editor) list(t *ops.Tensor, length int) []float64 {
	switch {
	case t == nil:
		return make([]float64, length)
	case e.bare(t).Constant != nil:
		return slices.Repeat([]float64{e.number(t)}, length)
	case e.bare(t).Data != nil && e.bare(t).Elements() == length:
		return tensor.Values[float64](e.bare(t).Data)
	}
	return nil
}

// prepareWeights gives weights their type and the layout that kernels read best, and merges the projections of one
// input.
func (e *editor) prepareWeights() {
	merged := map[*ops.MatMulOp]bool{}
	for _, n := range e.g.Nodes {
		if e.floats.products[n.Op] {
			continue
		}
		switch op := n.Op.(type) {
		case *ops.ConvOp:
			if w, ok := e.stored(op.W); ok {
				op.W = e.laid(filterOrder(op.W), w)
			}
		case *ops.GatherOp:
			if w, ok := e.stored(op.X); ok && e.typeFor(op.X.Type) != op.X.Type && op.X.Elements() >= 1<<12 {
				op.X = e.laid(num.Range(0, len(w.dims)), w)
			}
		case *ops.MatMulOp:
			w, ok := e.stored(op.B)
			if !ok || len(w.dims) != 2 || merged[op] || e.mergeProjections(op, merged) {
				continue
			}
			if e.typeFor(op.B.Type).Size() == 2 { // matrix instructions take neighbours along the sum
				op.B = e.laid([]int{1, 0}, w)
			}
		}
	}
}

// mergeProjections makes one product of three or more with the same input. Two share a kernel as they are.
func (e *editor) mergeProjections(first *ops.MatMulOp, merged map[*ops.MatMulOp]bool) bool {
	var products []*ops.MatMulOp
	var parts []weights
	for _, n := range e.readers[first.A] {
		op, _ := n.Op.(*ops.MatMulOp)
		if op == nil || merged[op] || e.floats.products[op] || op.A != first.A || op.B.Type != first.B.Type ||
			op.C.Type != first.C.Type || len(op.B.Dims) != 2 {
			continue
		} else if w, ok := e.stored(op.B); ok {
			products, parts = append(products, op), append(parts, w)
		}
	}
	if len(products) < 3 || !slices.Contains(products, first) {
		return false
	}
	all, results, biased := ops.MatMul(first.A, e.laid([]int{1, 0}, parts...)).As(first.C.Type), []*ops.Tensor{}, false
	var biases []float64
	for _, op := range products {
		bias, sum := e.added(op.C, op.B.Dims[1])
		biases = append(biases, e.list(bias, op.B.Dims[1])...)
		results = append(results, sum)
		biased = biased || bias != nil
		merged[op] = true
	}
	if biased {
		biasType := tensor.F32
		if all.Type == tensor.F64 {
			biasType = tensor.F64
		}
		all = ops.Add(all, Constant(e.g, tensor.From(biasType, biases))).As(results[0].Type)
	}
	start := 0
	for i, y := range results {
		e.replace(y, ops.Slice(all, -1, start, start+products[i].B.Dims[1]))
		start += products[i].B.Dims[1]
	}
	return true
}

// normFactors returns what batch norm multiplies by and then adds, from its scale, bias, mean and variance, and an
// earlier bias.
func normFactors(lists [5][]float64, epsilon float64) (factors, shifts []float64) {
	for i, scale := range lists[0] {
		factors = append(factors, scale/math.Sqrt(lists[3][i]+epsilon))
		shifts = append(shifts, (lists[4][i]-lists[2][i])*factors[i]+lists[1][i])
	}
	return factors, shifts
}
