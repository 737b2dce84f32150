package optimize

import (
	"math"
	"slices"

	"hipdnn/ir"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// raiseAttention finds softmax(scale × Q Kᵀ + bias) V over batches and heads. Other functions of the scores are left to
// package passes.
func (e *editor) raiseAttention() {
	for _, n := range e.g.Nodes {
		switch op := n.Op.(type) {
		case *ops.MatMulOp:
			if a := e.spelt(op); a != nil {
				e.simplify(a)
				e.replace(op.C, ops.Apply(a).O)
			}
		case *ops.AttentionOp:
			e.simplify(op)
		}
	}
}

// probabilities returns the softmax that t is, but for conversions and PyTorch's guard, which makes zeros of a row that
// is all hidden.
func (e *editor) probabilities(t *ops.Tensor) *ops.SoftmaxOp {
	for t.Virtual {
		op := written[*ops.PointwiseOp](e, t)
		switch {
		case op == nil:
			return written[*ops.SoftmaxOp](e, t)
		case op.Mode == ops.ModeIdentity && t.Type.Size() > 1 && t.Type.IsFloat() && slices.Equal(op.In0.Dims, t.Dims):
			t = op.In0
		case op.Mode == ops.ModeBinarySelect && e.number(op.In0) == 0:
			if a, b := e.applied(ops.ModeCmpNeq, op.In2); a != op.In1 || b != a {
				return nil
			}
			t = op.In1
		default:
			return nil
		}
	}
	return nil
}

// unscaled strips constant factors from t, and multiplies scale by them.
func (e *editor) unscaled(t *ops.Tensor, scale *float64) *ops.Tensor {
	for {
		x, k := e.applied(ops.ModeMul, t)
		if math.IsNaN(e.number(k)) {
			x, k = k, x
		}
		factor := e.number(k)
		if dividend, divisor := e.applied(ops.ModeDiv, t); dividend != nil {
			x, factor = dividend, 1/e.number(divisor)
		} else if same := e.bare(t); same != t {
			x, factor = same, 1
		}
		if !(factor > 0x1p-20 && factor < 0x1p20) || !slices.Equal(x.Dims, t.Dims) || !x.Type.IsFloat() {
			return t
		}
		t, *scale = x, *scale*factor
	}
}

func (e *editor) spelt(output *ops.MatMulOp) *ops.AttentionOp {
	softmax := e.probabilities(output.A)
	if softmax == nil || len(softmax.P.Dims) != 4 || softmax.P.Type == tensor.F64 {
		return nil
	}
	scores := e.bare(softmax.P)
	a, b := e.applied(ops.ModeAdd, scores)
	for _, terms := range [][2]*ops.Tensor{{scores, nil}, {a, b}, {b, a}} {
		if terms[0] == nil {
			break
		}
		scale := 1.0
		product := written[*ops.MatMulOp](e, e.unscaled(terms[0], &scale))
		if product == nil || !slices.Equal(product.C.Dims, softmax.P.Dims) ||
			!slices.Equal(output.A.Dims[:3], output.C.Dims[:min(3, len(output.C.Dims))]) {
			continue
		}
		q, k, v := e.unscaled(product.A, &scale), e.unscaled(product.B, &scale), output.B
		unfit := func(t *ops.Tensor) bool {
			return len(t.Dims) != 4 || !slices.Equal(t.Dims[:2], scores.Dims[:2]) || !t.Type.IsFloat() ||
				t.Type.IsSmallFloat()
		}
		if slices.ContainsFunc([]*ops.Tensor{q, k, v}, unfit) || max(q.Dims[3], v.Dims[3]) > ir.MaxHead {
			continue
		}
		op := &ops.AttentionOp{Q: q, K: ops.Transpose(k, 0, 1, 3, 2), V: v, Bias: terms[1]}
		if heads := e.unrepeated(e.untransposed(k)); heads != nil {
			op.K = heads
		}
		op.ScaleValue = new(float32(scale))
		return op
	}
	return nil
}

// untransposed returns the tensor whose last two axes t swaps, perhaps between reshapes of the others; or nil.
func (e *editor) untransposed(t *ops.Tensor) *ops.Tensor {
	unshaped := func(t *ops.Tensor) *ops.Tensor {
		last := func(dims []int) []int { return dims[max(len(dims)-2, 0):] }
		if op := written[*ops.ReshapeOp](e, t); op != nil && slices.Equal(last(op.X.Dims), last(t.Dims)) {
			return op.X
		}
		return t
	}
	op := written[*ops.TransposeOp](e, unshaped(t))
	if op == nil || len(op.Axes) < 2 {
		return nil
	}
	last := len(op.Axes) - 1
	if x := unshaped(op.X); op.Axes[last-1] == last && op.Axes[last] == last-1 && slices.IsSorted(op.Axes[:last]) &&
		slices.Equal(x.Dims, []int{t.Dims[0], t.Dims[1], t.Dims[3], t.Dims[2]}) {
		return x
	}
	return nil
}

// unrepeated returns keys or values with each head once, if t repeats it for a group of queries.
func (e *editor) unrepeated(t *ops.Tensor) *ops.Tensor {
	merged := written[*ops.ReshapeOp](e, t)
	if merged == nil || len(merged.X.Dims) != 5 {
		return t
	}
	d, once := merged.X.Dims, e.bare(merged.X)
	if once.Type != t.Type || !slices.Equal(once.Dims, []int{d[0], d[1], 1, d[3], d[4]}) ||
		!slices.Equal(t.Dims, []int{d[0], d[1] * d[2], d[3], d[4]}) {
		return t
	}
	return ops.Reshape(once, d[0], d[1], d[3], d[4])
}

// simplify shares repeated heads, and reads a bias without its broadcast. One of zeros goes, and a triangle becomes a
// causal mask.
func (e *editor) simplify(op *ops.AttentionOp) {
	op.K, op.V = e.unrepeated(op.K), e.unrepeated(op.V)
	if op.Bias == nil {
		return
	}
	op.Bias = e.bare(op.Bias)
	rows, keys, mask := op.Q.Dims[2], op.K.Dims[2], op.Bias.Data
	if e.number(op.Bias) == 0 {
		op.Bias = nil
	}
	if mask == nil || op.Causal || op.CausalBottomRight || rows > keys || mask.Len() != rows*keys ||
		len(mask.Dims) < 2 ||
		!slices.Equal(mask.Dims[len(mask.Dims)-2:], []int{rows, keys}) {
		return
	}
	lowest, _ := mask.Type.Limits()
	for i := range mask.Len() {
		if hidden := i%keys > i/keys+keys-rows; hidden && !(mask.At(i) <= max(lowest, -1e30)) ||
			!hidden && mask.At(i) != 0 {
			return
		}
	}
	op.Bias, op.Causal, op.CausalBottomRight = nil, rows == keys, rows < keys
}
