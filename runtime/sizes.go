package runtime

// #include "driver.h"
import "C"

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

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

// frame is an executable whose numbers are overwritten for the sizes of each call. It has every variant of every
// kernel, and the driver passes over those without blocks.
type frame struct {
	sized   *Executable
	values  []int
	current bool // everything is as the sizes at the start of values say
	patches []patch
	grids   []int // the formula of each launch's blocks
	uses    []use
}

// patch is a number that depends on the sizes.
type patch struct {
	number  *int
	formula int
}

// use says that a launch takes a tensor.
type use struct{ launch, tensor int }

func (e *Executable) newFrame() *frame {
	// The frame's own plan starts as a second template, since that is a copy which shares no tensor's dims.
	template, own := e.plan.Template(), e.plan.Template()
	f := &frame{sized: e.executable(e.plan), values: make([]int, len(e.plan.Dims)+len(e.plan.Steps))}
	f.sized.plan = own
	add := func(number *int, formula int) {
		if value, isConst := e.plan.Constant(formula); isConst {
			*number = value
		} else {
			f.patches = append(f.patches, patch{number, formula})
		}
	}
	add(&f.sized.scratch.bytes, template.WorkspaceBytes)
	for i, t := range template.Tensors {
		for axis := range t.Dims {
			add(&own.Tensors[i].Dims[axis], t.Dims[axis])
			add(&own.Tensors[i].Strides[axis], t.Strides[axis])
		}
	}
	args := f.sized.args
	for i, l := range template.Launches {
		f.grids = append(f.grids, l.Blocks)
		for j, a := range l.Args {
			if a.Tensor >= 0 {
				f.uses = append(f.uses, use{i, a.Tensor})
			} else if a.Tensor != plan.Constants {
				add((*int)(unsafe.Pointer(&args[j].offset)), a.Offset)
			}
			for axis := range int(args[j].rank) {
				add((*int)(unsafe.Pointer(&args[j].dims[axis])), a.TensorMap.Dims[axis])
				add((*int)(unsafe.Pointer(&args[j].strides[axis])), a.TensorMap.Strides[axis])
			}
		}
		args = args[len(l.Args):]
	}
	return f
}

func (e *Executable) takeFrame(sizes []int) (f *frame, err error) {
	if len(sizes) != len(e.plan.Dims) {
		return nil, e.plan.Evaluate(nil, sizes)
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
	if f.current && slices.Equal(f.values[:len(sizes)], sizes) {
		return nil
	}
	f.current = false
	if err := p.Evaluate(f.values, sizes); err != nil {
		return err
	}
	for _, each := range f.patches {
		*each.number = f.values[each.formula]
	}
	launches, needs := f.sized.launches, f.sized.needs
	for i, formula := range f.grids {
		if f.values[formula] > math.MaxInt32 {
			return p.TooLarge(sizes, i)
		}
		launches[i].blocks = C.uint(max(f.values[formula], 0))
	}
	for i := range needs {
		needs[i].measure(&f.sized.plan.Tensors[i])
	}
	for _, u := range f.uses {
		if launches[u.launch].blocks > 0 {
			needs[u.tensor].usedBy(u.launch)
		}
	}
	f.current = true
	return nil
}
