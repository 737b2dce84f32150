package optimize

import (
	"math"
	"slices"

	"hipdnn/ops"
	"hipdnn/tensor"
)

// floats is what a lower precision must leave alone: whatever serves as an index, a position or the key of a
// comparison, and whatever may leave the type's range at either end.
type floats struct {
	tensors  map[*ops.Tensor]bool
	products map[ops.Operation]bool // that keep their operands, or of a Gather, its table
}

// magnitude is what is known of a tensor's size.
type magnitude uint8

const (
	ordinary magnitude = iota
	small              // it may underflow
	// foreign is an input of the model, or follows from one. As an operand of a product it is taken for ordinary data.
	// Elsewhere it may be anything, such as a mask of the lowest float.
	foreign
	large // it may overflow
)

// need is how much of a float's precision a tensor's users depend on.
type need uint8

const (
	rough    need = iota
	key           // it is compared or rounded, or its small values matter, as under a logarithm
	position      // it says where to look, or is an angle
)

func (e *editor) findFloats() {
	e.floats = floats{map[*ops.Tensor]bool{}, map[ops.Operation]bool{}}
	if e.precision != 0 {
		e.followMagnitudes()
		e.followNeeds()
	}
}

// followMagnitudes goes forward from constants, inputs, squares and exponentials.
func (e *editor) followMagnitudes() {
	sizes := map[*ops.Tensor]magnitude{}
	for _, t := range e.g.Tensors {
		if t.Type == tensor.F32 && e.writers[t] == nil {
			sizes[t] = e.magnitudeOf(t)
		}
	}
	for _, n := range e.g.Nodes {
		out, size := n.Outputs()[0], ordinary
		if operands := factors(n.Op); operands != nil {
			for _, slot := range operands {
				if own := sizes[*slot]; own == small || own == large {
					size, e.floats.products[n.Op] = max(size, own), true
				}
			}
		} else {
			size = e.magnitudeAfter(n, sizes)
		}
		if _, lookup := n.Op.(*ops.GatherOp); lookup && size != ordinary {
			e.floats.products[n.Op] = true
		}
		if out.Type.IsFloat() {
			sizes[out], e.floats.tensors[out] = size, size != ordinary
		}
	}
}

// Halves keep their precision for values of ordinary size as long as a constant factor lies within this of 1.
const safeFactor = 1 << 10

func (e *editor) magnitudeOf(t *ops.Tensor) magnitude {
	_, largest := e.precision.Limits()
	switch maximum := largestMagnitude(t); {
	case !Fixed(t):
		return foreign
	case maximum > largest:
		return large
	case maximum > 0 && maximum < e.precision.MinNormal():
		return small
	}
	return ordinary
}

// largestMagnitude returns the greatest finite magnitude in a constant, or in a sample of a large one. For any other
// tensor it is 1.
func largestMagnitude(t *ops.Tensor) (maximum float64) {
	const samples = 1 << 12
	if !Fixed(t) {
		return 1
	}
	a, step := t.Data, 1
	if a == nil {
		a = tensor.From(tensor.F64, []float64{*t.Constant})
	} else if a.Len() > mostScanned {
		step = a.Len()/samples | 1
	}
	for i := 0; i < a.Len(); i += step {
		if size := math.Abs(a.At(i)); size > maximum && !math.IsInf(size, 0) {
			maximum = size
		}
	}
	return maximum
}

// mostScanned limits the constants that are read in full. A larger one is refused if converting it finds a value out of
// range.
const mostScanned = 1 << 18

// magnitudeAfter returns that of the result of a node which is no product.
func (e *editor) magnitudeAfter(n *ops.Node, sizes map[*ops.Tensor]magnitude) magnitude {
	greatest, allSmall := ordinary, true
	for _, t := range n.Inputs() {
		greatest, allSmall = max(greatest, sizes[t]), allSmall && (sizes[t] == small || !t.Type.IsFloat())
	}
	switch op := n.Op.(type) {
	case *ops.SoftmaxOp, *ops.LayerNormOp, *ops.RMSNormOp:
		return ordinary
	case *ops.PointwiseOp:
		switch op.Mode {
		case ops.ModeTanh, ops.ModeSigmoid, ops.ModeErf, ops.ModeSin, ops.ModeLog, ops.ModeSqrt, ops.ModeRsqrt:
			return ordinary
		case ops.ModeMul, ops.ModeDiv:
			return e.magnitudeOfProduct(op, sizes)
		default:
		}
	}
	switch {
	case e.precision == tensor.F16 && explodes(n.Op):
		return large
	case greatest == small && !allSmall: // an epsilon leaves a sum as it is
		return ordinary
	}
	return greatest
}

func (e *editor) magnitudeOfProduct(op *ops.PointwiseOp, sizes map[*ops.Tensor]magnitude) magnitude {
	a, b := sizes[op.In0], sizes[op.In1]
	factor := largestMagnitude(e.bare(op.In0)) * largestMagnitude(e.bare(op.In1))
	if op.Mode == ops.ModeDiv {
		factor = largestMagnitude(e.bare(op.In0)) / largestMagnitude(e.bare(op.In1))
		if a == large && b == large { // shares of a sum
			return ordinary
		}
	}
	switch {
	case e.precision != tensor.F16:
	case explodes(op) || factor > safeFactor:
		return large
	case factor > 0 && factor < 1.0/safeFactor && max(a, b) < large:
		return small
	}
	return max(a, b)
}

// explodes reports whether an operation squares or exponentiates.
func explodes(operation ops.Operation) bool {
	switch op := operation.(type) {
	case *ops.MathOp:
		return op.Function == ops.FuncExpm1
	case *ops.PointwiseOp:
		return op.Mode == ops.ModeMul && op.In0 == op.In1 || op.Mode == ops.ModeExp
	}
	return false
}

// followNeeds goes backward from indices, angles, comparisons and poles, as far as the products before them.
func (e *editor) followNeeds() {
	const shortSum = 8 // as in a transform of coordinates, which gains nothing from 16 bits
	needs := map[*ops.Tensor]need{}
	for _, n := range slices.Backward(e.g.Nodes) {
		out := n.Outputs()[0]
		wanted := needs[out]
		e.floats.tensors[out] = e.floats.tensors[out] || wanted != rough
		if operands := factors(n.Op); operands != nil {
			product, plain := n.Op.(*ops.MatMulOp)
			if wanted == position || wanted == key && plain && product.A.Dims[len(product.A.Dims)-1] <= shortSum {
				e.floats.products[n.Op] = true
				for _, slot := range operands {
					needs[*slot] = max(needs[*slot], key)
				}
			}
			continue
		}
		if _, lookup := n.Op.(*ops.GatherOp); lookup && wanted != rough {
			e.floats.products[n.Op] = true
		}
		if out.Type == tensor.Bool { // a condition is no position, whatever it chooses among
			wanted = rough
		}
		for _, t := range n.Inputs() {
			needs[t] = max(needs[t], wanted, e.needOf(n.Op, t))
		}
	}
}

// needOf returns what an operation itself needs of one of its inputs.
func (e *editor) needOf(operation ops.Operation, t *ops.Tensor) need {
	pole := rough // bfloat16 has the range of a float
	if e.precision == tensor.F16 {
		pole = key
	}
	switch op := operation.(type) {
	case *ops.GatherOp:
		if t == op.Indices {
			return position
		}
	case *ops.ScatterOp:
		if t == op.Indices {
			return position
		}
	case *ops.UpdateSliceOp:
		if t == op.Start {
			return position
		}
	case *ops.MathOp:
		if op.Function == ops.FuncCos {
			return position
		}
	case *ops.PointwiseOp:
		switch {
		case op.Mode == ops.ModeSin || op.Mode == ops.ModeTan:
			return position
		case op.Mode == ops.ModeLog, op.Mode == ops.ModeSqrt, op.Mode == ops.ModeRsqrt, op.Mode == ops.ModeReciprocal,
			op.Mode == ops.ModeDiv && t == op.In1:
			return pole
		case op.In1 != nil && (op.In0 == op.In1 || e.number(op.In1) == 0 || math.IsInf(e.number(op.In1), 0)):
			return rough // rounding keeps a sign, an infinity and a NaN
		}
	}
	if ops.Discretises(operation) {
		return key
	}
	return rough
}
