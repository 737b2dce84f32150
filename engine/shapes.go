package engine

import (
	"errors"
	"fmt"
	"slices"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Shape gives a tensor other dims and strides for one call.
type Shape struct {
	UID           int64
	Dims, Strides []int
}

// ShapedPlan is the plan of a graph that has OverrideShapes or run-time sizes.
type ShapedPlan interface {
	// ExecuteShapes is Execute with some tensors' shapes. With OverrideShapes the others are as they were declared, and
	// with run-time sizes they follow from those.
	ExecuteShapes(s runtime.Stream, workspace uintptr, buffers []Buffer, shapes []Shape) error
}

// RangedPlan is the plan of a graph with run-time sizes, from a built-in engine. Sizes come in the order of the graph's
// Dims.
type RangedPlan interface {
	// TensorsAt describes each of the graph's ports, and returns the bytes of the workspace.
	TensorsAt(sizes []int) (tensors []tensor.Desc, workspace int, err error)
	// ExecuteAt is [SizedPlan.ExecuteSized] at some sizes. The buffers' bytes may be nil.
	ExecuteAt(s runtime.Stream, sizes []int, workspace uintptr, buffers []Buffer, bytes []int) error
}

// Execute runs a plan with the shapes that a caller has given, which may be none.
func Execute(p Plan, s runtime.Stream, workspace uintptr, buffers []Buffer, shapes []Shape) error {
	if len(shapes) == 0 {
		return p.Execute(s, workspace, buffers)
	}
	shaped, ok := p.(ShapedPlan)
	if !ok {
		return errFixedShapes
	}
	return shaped.ExecuteShapes(s, workspace, buffers, shapes)
}

var errFixedShapes = fmt.Errorf("%w: shapes were overridden, but the graph does not have is_override_shape_enabled",
	plan.ErrSize)

// builtinPlan is what a built-in engine makes of one graph.
type builtinPlan interface {
	Plan
	SizedPlan
	workspaceAt(sizes []int) (int, error)
	ExecuteAt(s runtime.Stream, sizes []int, workspace uintptr, buffers []Buffer, bytes []int) error
}

// graphsOf returns those that an engine builds to serve a graph.
func graphsOf(g *ops.Graph) ([]*ops.Graph, error) {
	if g != nil && g.OverrideShapes {
		return g.OverrideLayouts()
	}
	g, err := g.Finalize()
	return []*ops.Graph{g}, err
}

// assemble returns the plan of a graph, given a way to build each of some that serve it.
func assemble(graphs []*ops.Graph, build func(*ops.Graph) (builtinPlan, error)) (Plan, error) {
	first := graphs[0]
	if len(first.Dims) == 0 && first.Declared() == first {
		return build(first)
	}
	p := &shapedPlan{tensors: map[int64]*ops.Tensor{}}
	for _, t := range first.Declared().Tensors {
		p.tensors[t.UID] = t
	}
	for _, g := range graphs {
		built, err := build(g)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.layouts = append(p.layouts, newLayout(g, built))
	}
	if first.Declared() == first {
		return rangedPlan{p}, nil
	}
	return p, nil
}

// shapedPlan runs the first of its layouts that fits a call's shapes.
type shapedPlan struct {
	tensors map[int64]*ops.Tensor
	layouts []*layout
}

func (p *shapedPlan) WorkspaceBytes() (most int) {
	for _, l := range p.layouts {
		most = max(most, l.plan.WorkspaceBytes())
	}
	return most
}

func (p *shapedPlan) Close() (err error) {
	for _, l := range p.layouts {
		err = errors.Join(err, l.plan.Close())
	}
	return err
}

func (p *shapedPlan) Execute(s runtime.Stream, workspace uintptr, buffers []Buffer) error {
	return p.execute(s, workspace, buffers, nil, nil)
}

func (p *shapedPlan) ExecuteSized(s runtime.Stream, workspace uintptr, buffers []Buffer, bytes []int) error {
	return p.execute(s, workspace, buffers, bytes, nil)
}

func (p *shapedPlan) ExecuteShapes(s runtime.Stream, workspace uintptr, buffers []Buffer, shapes []Shape) error {
	return p.execute(s, workspace, buffers, nil, shapes)
}

func (p *shapedPlan) execute(s runtime.Stream, workspace uintptr, buffers []Buffer, bytes []int, shapes []Shape) error {
	if err := p.checkShapes(shapes); err != nil {
		return err
	}
	var refusal mismatch
	for _, l := range p.layouts {
		call, _ := l.calls.Get().(*call)
		refusal = call.match(shapes)
		if refusal.kind == fits {
			err := l.plan.ExecuteAt(s, call.sizes, workspace, buffers, bytes)
			l.calls.Put(call)
			return err
		}
		l.calls.Put(call)
	}
	return refusal.err()
}

// checkShapes requires what no layout is needed to tell.
func (p *shapedPlan) checkShapes(shapes []Shape) error {
	for i, shape := range shapes {
		switch t := p.tensors[shape.UID]; {
		case t == nil:
			return fmt.Errorf("%w: a shape is given for uid %d, which no tensor has", plan.ErrSize, shape.UID)
		case slices.ContainsFunc(shapes[:i], func(other Shape) bool { return other.UID == shape.UID }):
			return fmt.Errorf("%w: two shapes are given for tensor %v", plan.ErrSize, t)
		case len(shape.Dims) != len(t.Dims) || len(shape.Strides) != len(t.Dims):
			return fmt.Errorf("%w: tensor %v is given %d dims and %d strides, but its rank is %d",
				plan.ErrSize, t, len(shape.Dims), len(shape.Strides), len(t.Dims))
		}
	}
	return nil
}

// rangedPlan is that of a graph with run-time sizes, which is its own one layout.
type rangedPlan struct{ *shapedPlan }

func (p rangedPlan) ExecuteAt(s runtime.Stream, sizes []int, workspace uintptr, buffers []Buffer, bytes []int) error {
	return p.layouts[0].plan.ExecuteAt(s, sizes, workspace, buffers, bytes)
}

func (p rangedPlan) TensorsAt(sizes []int) (tensors []tensor.Desc, workspace int, err error) {
	l := p.layouts[0]
	if workspace, err = l.plan.workspaceAt(sizes); err != nil {
		return nil, 0, err
	}
	call := l.newCall()
	for i, size := range sizes {
		call.set(i, size)
	}
	for _, port := range l.ports {
		t := p.tensors[port.uid].Desc
		t.Dims, t.Strides = nil, nil
		for axis := range port.dims {
			t.Dims = append(t.Dims, call.value(port.dims[axis]))
			t.Strides = append(t.Strides, call.value(port.strides[axis]))
		}
		tensors = append(tensors, t)
	}
	return tensors, workspace, nil
}

// sizesByName checks a size for each of a graph's dims.
func sizesByName(g *ops.Graph, sizes []int) (map[string]int, error) {
	var ranges []dim.Range
	for _, d := range g.Dims {
		ranges = append(ranges, d.Range())
	}
	if len(sizes) != len(ranges) {
		return nil, fmt.Errorf("%w: %d are given for %v", plan.ErrSize, len(sizes), ranges)
	}
	named := map[string]int{}
	for i, r := range ranges {
		if err := r.Check(sizes[i]); err != nil {
			return nil, fmt.Errorf("%w: %w", plan.ErrSize, err)
		}
		named[r.Name] = sizes[i]
	}
	return named, nil
}
