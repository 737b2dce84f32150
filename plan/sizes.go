package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// ErrSize is the error for run-time sizes that a plan does not take.
var ErrSize = errors.New("bad run-time sizes")

// mapNumbers returns a copy of the plan in which each number that may depend on run-time sizes has passed through a
// function. They come in the order of [Plan.Formulas]. The copy has no Dims.
func (p *Plan) mapNumbers(replace func(n int) int) *Plan {
	all := func(list []int) []int {
		list = slices.Clone(list)
		for i, n := range list {
			list[i] = replace(n)
		}
		return list
	}
	out := *p
	out.Dims, out.Steps, out.Formulas = nil, nil, nil
	out.Tensors, out.Launches = slices.Clone(p.Tensors), slices.Clone(p.Launches)
	out.IndexChecks, out.Taps = slices.Clone(p.IndexChecks), slices.Clone(p.Taps)
	for i := range out.Tensors {
		t := &out.Tensors[i]
		t.Dims, t.Strides = all(t.Dims), all(t.Strides)
	}
	out.WorkspaceBytes = replace(p.WorkspaceBytes)
	for i := range out.Launches {
		l := &out.Launches[i]
		l.Blocks, l.BytesMoved, l.FLOPs = replace(l.Blocks), replace(l.BytesMoved), replace(l.FLOPs)
		l.Args = slices.Clone(l.Args)
		for j := range l.Args {
			a := &l.Args[j]
			a.Offset = replace(a.Offset)
			if m := a.TensorMap; m != nil {
				a.TensorMap = new(*m)
				a.TensorMap.Dims, a.TensorMap.Strides = all(m.Dims), all(m.Strides)
			}
		}
	}
	for i := range out.IndexChecks {
		c := &out.IndexChecks[i]
		c.Length, c.Offset = replace(c.Length), replace(c.Offset)
	}
	for i := range out.Taps {
		t := &out.Taps[i]
		t.Dims, t.Strides, t.Offset = all(t.Dims), all(t.Strides), replace(t.Offset)
	}
	return &out
}

// Template returns a copy of a plan with Dims in which each number that has a formula is that formula: a position among
// the values that [Plan.ValuesAt] gives.
func (p *Plan) Template() *Plan { return p.mapFormulas(func(formula int) int { return formula }) }

// mapFormulas is [Plan.mapNumbers] with a function of each number's formula.
func (p *Plan) mapFormulas(replace func(formula int) int) *Plan {
	next := -1
	return p.mapNumbers(func(int) int {
		next++
		return replace(p.Formulas[next])
	})
}

// FromTemplate is the inverse of [Plan.Template]. Without dims, the result has no steps either.
func FromTemplate(template *Plan, dims []dim.Range, steps []Step) *Plan {
	sizing := &Plan{Dims: dims, Steps: steps}
	values, _ := sizing.ValuesAt(sizing.Largest()) // [Plan.Check] reports a range that does not hold its own end
	var formulas []int
	p := template.mapNumbers(func(formula int) int {
		formulas = append(formulas, formula)
		return values[formula]
	})
	if len(dims) > 0 {
		p.Dims, p.Steps, p.Formulas = dims, steps, formulas
	}
	return p
}

// dimFormulas returns those of the dims of the tensor at a position.
func (p *Plan) dimFormulas(position int) []int {
	formulas := p.Formulas
	for _, t := range p.Tensors[:position] {
		formulas = formulas[len(t.Dims)+len(t.Strides):]
	}
	return formulas[:len(p.Tensors[position].Dims)]
}

// Largest returns the upper end of each of the plan's Dims.
func (p *Plan) Largest() []int {
	sizes := make([]int, len(p.Dims))
	for i, r := range p.Dims {
		sizes[i] = r.Max
	}
	return sizes
}

// At returns the plan, with fixed shapes, that p is where each of its Dims has a size. It holds only the launches that
// run there, and shares the code and the constants.
func (p *Plan) At(sizes ...int) (*Plan, error) {
	values, err := p.ValuesAt(sizes)
	if err != nil {
		return nil, err
	} else if len(p.Dims) == 0 {
		return p, nil
	}
	out := p.mapFormulas(func(formula int) int { return values[formula] })
	all, taps, numbers := out.Launches, out.Taps, map[int]int{}
	out.Launches, out.Taps = nil, nil
	for i, l := range all {
		if l.Blocks > math.MaxInt32 {
			return nil, p.tooLarge(sizes, i)
		} else if l.Blocks > 0 {
			numbers[i], out.Launches = len(out.Launches), append(out.Launches, l)
		}
	}
	for _, t := range taps {
		if number, runs := numbers[t.Launch]; runs {
			t.Launch = number
			out.Taps = append(out.Taps, t)
		}
	}
	return out, nil
}

// Running returns the positions of the launches that [Plan.At] keeps.
func (p *Plan) Running(sizes ...int) (positions []int, err error) {
	values, err := p.ValuesAt(sizes)
	if err != nil {
		return nil, err
	}
	if len(p.Dims) > 0 {
		p = p.mapFormulas(func(formula int) int { return values[formula] })
	}
	for i, l := range p.Launches {
		if l.Blocks > 0 {
			positions = append(positions, i)
		}
	}
	return positions, nil
}

// tooLarge returns the error for sizes at which a launch has more workgroups than a grid can.
func (p *Plan) tooLarge(sizes []int, launch int) error {
	return fmt.Errorf("%w: at %s, kernel %s needs 2^31 workgroups or more",
		ErrSize, dim.Describe(p.Dims, sizes), p.Launches[launch].Kernel)
}

// SizesOf returns the value of each of the plan's Dims that some inputs show.
func (p *Plan) SizesOf(inputs map[string]*tensor.Array) ([]int, error) {
	if len(p.Dims) == 0 {
		return nil, nil
	}
	seen := make([][]dim.Sighting, len(p.Dims))
	for i, t := range p.Tensors {
		for axis, formula := range p.dimFormulas(i) {
			if t.Output || formula >= len(p.Dims) {
				continue
			}
			a := inputs[t.Name]
			if a == nil || len(a.Dims) != len(t.Dims) {
				return nil, fmt.Errorf("input %q needs data with %d axes, of which axis %d is %v",
					t.Name, len(t.Dims), axis, p.Dims[formula])
			}
			seen[formula] = append(seen[formula], dim.Sighting{Input: t.Name, Axis: axis, Length: a.Dims[axis]})
		}
	}
	sizes := make([]int, len(p.Dims))
	for i, r := range p.Dims {
		var err error
		if sizes[i], err = r.Agree(seen[i]); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrSize, err)
		}
	}
	return sizes, nil
}

// checkFormulas requires that each step and each formula refers to a value that is there before it.
func (p *Plan) checkFormulas() error {
	if len(p.Dims) == 0 && len(p.Steps) == 0 && len(p.Formulas) == 0 {
		return nil
	}
	valid := len(p.Dims) > 0 && !slices.ContainsFunc(p.Dims, func(r dim.Range) bool {
		return !dim.IsName(r.Name) || r.Min < 0 || r.Max > math.MaxInt32 || r.Check(r.Min) != nil ||
			r.Check(r.Max) != nil
	})
	for i, s := range p.Steps {
		known := min(s.A, s.B) >= 0 && max(s.A, s.B) < len(p.Dims)+i
		valid = valid && (s.Op == OpConst || s.Op > OpConst && s.Op <= OpDivider && known)
	}
	numbers := 0
	p.mapNumbers(func(n int) int {
		numbers++
		return n
	})
	if !valid || numbers != len(p.Formulas) || slices.Min(p.Formulas) < 0 ||
		slices.Max(p.Formulas) >= len(p.Dims)+len(p.Steps) {
		return errors.New("the plan's formulas do not follow from its run-time sizes")
	}
	return nil
}
