package runtime

import (
	"fmt"
	"math"
	"slices"

	"hipdnn/plan"
)

// At returns the executable, with fixed shapes, that e is at a size for each of its plan's Dims. Its plan has the
// tensors' dims and the workspace for those. It compiles and loads nothing, lasts as long as e, and need not be closed.
func (e *Executable) At(sizes ...int) (*Executable, error) {
	p, err := e.plan.At(sizes...)
	if err != nil {
		return nil, err
	} else if p == e.plan {
		return e, nil
	}
	sized := e.executable(p)
	sized.sizes = slices.Clone(sizes)
	return sized, nil
}

func (e *Executable) checkSized() error {
	if len(e.plan.Dims) > 0 {
		return fmt.Errorf("%w: the plan needs values for %v; use ExecuteSizes or At", plan.ErrSize, e.plan.Dims)
	}
	return nil
}

// ExecuteSizes is [Executable.Execute] with a size for each of the plan's Dims, in their order. Each buffer holds its
// tensor as it is at those sizes. The plan's WorkspaceBytes suffice at any size, and [Executable.WorkspaceBytes] tells
// what these need.
func (e *Executable) ExecuteSizes(s Stream, sizes []int, workspace Buffer, buffers ...Buffer) error {
	if len(e.plan.Dims) == 0 && len(sizes) == 0 {
		return e.Execute(s, workspace, buffers...)
	}
	f, err := e.takeFrame(sizes)
	if err != nil {
		return err
	}
	defer e.keepFrame(f)
	return f.sized.Execute(s, workspace, buffers...)
}

// WorkspaceBytes returns the size of the workspace at a size for each of the plan's Dims. It does not allocate.
func (e *Executable) WorkspaceBytes(sizes ...int) (int, error) {
	if len(e.plan.Dims) == 0 && len(sizes) == 0 {
		return e.plan.WorkspaceBytes, nil
	}
	f, err := e.takeFrame(sizes)
	if err != nil {
		return 0, err
	}
	defer e.keepFrame(f)
	return f.sized.scratch.bytes, nil
}

// mostFrames is how many calls at once an executable serves without allocating.
const mostFrames = 64

// frame is an executable whose values and needs are overwritten for the sizes of each call. It has every variant of
// every kernel, and the driver passes over those without blocks.
type frame struct {
	sized     *Executable
	evaluator *plan.Evaluator
	current   bool // everything is as the sizes at the start of the values say

	workspace int   // its formula
	grids     []int // the distinct formulas of the launches' blocks
	tensors   []sizedTensor
}

// sizedTensor is one whose shape depends on the sizes.
type sizedTensor struct {
	position int
	formulas *plan.Tensor
}

func (e *Executable) newFrame() *frame {
	// The frame's own plan starts as a second template, since that is a copy which shares no tensor's dims.
	template, sized := e.plan.Template(), *e
	f := &frame{sized: &sized, evaluator: e.plan.NewEvaluator(), workspace: template.WorkspaceBytes}
	sized.plan, sized.needs, sized.values = e.plan.Template(), slices.Clone(e.needs), f.evaluator.Values
	varies := func(formula int) bool {
		_, isConst := e.plan.Constant(formula)
		return !isConst
	}
	for i, t := range template.Tensors {
		if slices.ContainsFunc(t.Dims, varies) || slices.ContainsFunc(t.Strides, varies) {
			f.tensors = append(f.tensors, sizedTensor{i, &t})
		}
	}
	for _, l := range template.Launches {
		f.grids = append(f.grids, l.Blocks)
	}
	slices.Sort(f.grids)
	f.grids = slices.Compact(f.grids)
	return f
}

func (e *Executable) takeFrame(sizes []int) (f *frame, err error) {
	if len(sizes) != len(e.plan.Dims) {
		return nil, e.plan.CheckSizes(sizes)
	}
	select {
	case f = <-e.frames:
	default:
		f = e.newFrame()
	}
	if err := f.resize(e.plan, sizes); err != nil {
		e.keepFrame(f)
		return nil, err
	}
	return f, nil
}

func (e *Executable) keepFrame(f *frame) {
	select {
	case e.frames <- f:
	default:
	}
}

func (f *frame) resize(p *plan.Plan, sizes []int) error {
	values := f.sized.values
	if f.current && slices.Equal(values[:len(sizes)], sizes) {
		return nil
	}
	f.current = false
	if err := f.evaluator.Evaluate(sizes); err != nil {
		return err
	}
	for _, formula := range f.grids {
		if values[formula] > math.MaxInt32 {
			_, err := p.At(sizes...) // which says what is too large
			return err
		}
	}
	f.sized.scratch.bytes = values[f.workspace]
	for _, t := range f.tensors {
		own := &f.sized.plan.Tensors[t.position]
		for axis := range own.Dims {
			own.Dims[axis], own.Strides[axis] = values[t.formulas.Dims[axis]], values[t.formulas.Strides[axis]]
		}
		f.sized.needs[t.position].measure(own)
	}
	f.current = true
	return nil
}

// runs reports whether a launch has any blocks.
func (e *Executable) runs(launch int) bool {
	return e.values == nil || e.values[e.launches[launch].blocks] > 0
}
