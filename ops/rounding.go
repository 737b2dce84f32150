package ops

import "slices"

// MustRound returns the virtual tensors that may not be held more precisely than their types: the results of
// conversions that the graph spells out, and whatever is compared or made whole. A value must equal its own maximum,
// say, although only one of the two goes through memory.
func (g *Graph) MustRound() map[*Tensor]bool {
	compared, rounded := map[*Tensor]bool{}, map[*Tensor]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		op, _ := n.Op.(*PointwiseOp)
		_, stored := n.Op.(*MaterialiseOp)
		if stored || op != nil && op.Mode == ModeIdentity && op.In0.Type != op.Out.Type {
			rounded[n.Outputs()[0]] = true
		}
		if Discretises(n.Op) || compared[n.Outputs()[0]] && KeepsValues(n.Op) {
			for _, t := range n.Inputs() {
				compared[t], rounded[t] = true, true
			}
		}
	}
	return rounded
}

func (m PointwiseMode) compares() bool { return m >= ModeCmpEq && m <= ModeCmpNeq }

// Discretises reports whether an operation compares its inputs or makes whole numbers of them, so that the least change
// in one may show in full.
func Discretises(operation Operation) bool {
	switch op := operation.(type) {
	case *PointwiseOp:
		truncates := op.Mode == ModeIdentity && op.Out.Type.Valid() && !op.Out.Type.IsFloat()
		return op.Mode.compares() || op.Mode == ModeFloor || op.Mode == ModeCeil || truncates
	case *MathOp:
		return op.Function == FuncRound
	case *SortOp, *TopKOp, *BitcastOp:
		return true
	}
	return false
}

// KeepsValues reports whether an operation only moves or chooses among its inputs' elements, or changes their signs.
func KeepsValues(operation Operation) bool {
	switch op := operation.(type) {
	case *ReshapeOp, *TransposeOp, *SliceOp, *PadOp, *ViewOp, *ConcatOp, *GatherOp, *UpdateSliceOp,
		*MaterialiseOp, *IndexSelectOp:
		return true
	case *ScatterOp:
		return !op.Add
	case *PointwiseOp:
		return slices.Contains([]PointwiseMode{
			ModeIdentity, ModeMax, ModeMin, ModeBinarySelect, ModeAbs, ModeNeg,
		}, op.Mode) ||
			op.Mode == ModeReLU && op.Slope == nil
	case *ReductionOp:
		return op.Mode == ReduceMax || op.Mode == ReduceMin || op.Mode == ReduceAbsMax
	case *ResampleOp:
		return op.Mode == PoolMax
	}
	return false
}
