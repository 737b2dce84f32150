package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"hipdnn/tensor"
)

// This file serves what passes a plan's formulas on, to a reader or to another program.

// Constant returns a formula's value, if that is the same at every size.
func (p *Plan) Constant(formula int) (value int, isConst bool) {
	if formula < len(p.Dims) {
		return 0, false
	}
	step := p.Steps[formula-len(p.Dims)]
	return step.A, step.Op == OpConst
}

// Shape spells the type and the dims of the tensor at a position, as in f16[batch,(past+seq),64].
func (p *Plan) Shape(position int) string {
	const deepest = 6
	t := p.Tensors[position]
	if len(p.Dims) == 0 {
		return tensor.Shape(t.Type, t.Dims)
	}
	var dims []string
	for _, formula := range p.dimFormulas(position) {
		dims = append(dims, p.spell(formula, deepest))
	}
	return fmt.Sprintf("%v[%s]", t.Type, strings.Join(dims, ","))
}

var opSigns = map[Op]string{OpAdd: "+", OpMul: " x ", OpDiv: "/"} // a star beside a slash would end a comment in C

func (p *Plan) spell(formula, depth int) string {
	if value, isConst := p.Constant(formula); isConst {
		return strconv.Itoa(value)
	} else if formula < len(p.Dims) {
		return p.Dims[formula].Name
	} else if depth == 0 {
		return "..."
	}
	step := p.Steps[formula-len(p.Dims)]
	a, b := p.spell(step.A, depth-1), p.spell(step.B, depth-1)
	if sign, infix := opSigns[step.Op]; infix {
		return "(" + a + sign + b + ")"
	}
	return fmt.Sprintf("%v(%s, %s)", step.Op, a, b)
}

// StepsWithBytes returns the steps of a plan with Dims and some more, and a formula for the size of each tensor's
// buffer.
func (p *Plan) StepsWithBytes() (steps []Step, bytes []int) {
	const byteBits = 8
	steps = slices.Clone(p.Steps)
	add := func(op Op, a, b int) int {
		step := Step{op, a, b}
		if !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
		return len(p.Dims) + slices.Index(steps, step)
	}
	constant := func(k int) int { return add(OpConst, k, 0) }
	for i, t := range p.Template().Tensors {
		if t.Ragged != "" {
			bytes = append(bytes, constant(p.Tensors[i].FullBytes()))
			continue
		}
		span, hasElements := constant(1), constant(1)
		for axis, length := range t.Dims {
			span = add(OpAdd, span, add(OpMul, add(OpAdd, length, constant(-1)), t.Strides[axis]))
			hasElements = add(OpMin, hasElements, length)
		}
		bits := add(OpMul, add(OpMul, span, hasElements), constant(t.Type.Bits()))
		bytes = append(bytes, add(OpDiv, add(OpAdd, bits, constant(byteBits-1)), constant(byteBits)))
	}
	return steps, bytes
}
