package ops

import (
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/tensor"
)

// Kernels do no arithmetic in the 16-bit integers or the wide unsigned ones. A graph takes and gives them through a
// conversion, which this file spells in signed integers.

// checkPortTypes refuses any other use of such a type.
func (n *Node) checkPortTypes() error {
	op, _ := n.Op.(*PointwiseOp)
	for _, t := range slices.Concat(n.Inputs(), n.Outputs()) {
		wide := t.Type.Widened()
		if wide == t.Type {
			continue
		}
		converts := op != nil && op.Mode == ModeIdentity && (op.In0.Type == wide || op.Out.Type == wide)
		if !converts || t.Virtual || t.ByValue || t.Constant != nil {
			return fmt.Errorf("%w: %v can only be an input or an output in memory, converted to or from %v",
				ErrUnsupported, t, wide)
		}
	}
	return nil
}

// convert is the mode identity.
func (c call) convert() *ir.Node {
	from, to := c.In0.Type, c.Out.Type
	switch {
	case from == tensor.U64 || to == tensor.U64:
		return c.Bitcast(c.x, to)
	case from == tensor.U16 || from == tensor.U32:
		wide := formula{c.Func, to, c.dims}
		_, largest := from.Limits()
		return c.Apply(ir.OpBitAnd, c.Cast(c.Bitcast(c.x, signed(from)), to), wide.num(largest))
	case to == tensor.U16 || to == tensor.U32:
		_, largest := to.Limits()
		x := c.Apply(ir.OpMin, c.Apply(ir.OpMax, c.x, c.num(0)), c.num(largest))
		x = c.when(x, ir.OpLt, (largest+1)/2, x, c.sub(x, c.num(largest+1)))
		return c.Bitcast(c.Cast(x, signed(to)), to)
	}
	return c.x
}

func signed(unsigned tensor.Type) tensor.Type {
	if unsigned == tensor.U16 {
		return tensor.I16
	}
	return tensor.I32
}

// SetInteger gives an int64 constant its value. One that Constant, a float64, would round is kept as Data.
func (t *Tensor) SetInteger(value int64) {
	const exact = 1 << 53
	t.Constant = new(float64(value))
	if (value > exact || value < -exact) && !t.ByValue &&
		!slices.ContainsFunc(t.Dims, func(n int) bool { return n != 1 }) {
		t.Constant, t.Data = nil, tensor.From(tensor.I64, []int64{value}, t.Dims...)
	}
}
