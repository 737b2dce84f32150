package engine

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"unsafe"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// Run copies inputs to the device, runs a plan of the graph once and returns its outputs. Both are found by their keys:
// see [ops.Port]. With OverrideShapes, the graph may have other shapes than the one that the plan was built from.
func Run(
	p Plan, g *ops.Graph, d *runtime.Device, inputs map[string]*tensor.Array,
) (outputs map[string]*tensor.Array, err error) {
	ranged, err := g.Finalize()
	if err != nil {
		return nil, err
	}
	if g, err = ranged.For(inputs); err != nil {
		return nil, err
	}
	workspace, err := d.Alloc(max(p.WorkspaceBytes(), 1))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, workspace.Close()) }()
	var pinned goruntime.Pinner
	defer pinned.Unpin()
	ports, buffers := g.Ports(), []Buffer(nil)
	arrays := map[*ops.Tensor]*tensor.Array{}
	layout := func(port ops.Port) tensor.Ragged {
		return port.Layout(func(t *ops.Tensor) *tensor.Array { return arrays[t] })
	}
	for _, port := range ports {
		arrays[port.Tensor] = inputs[port.Key]
		if err := inputs[port.Key].Fits(&port.Desc); err != nil && !port.Output &&
			(port.Constant == nil || inputs[port.Key] != nil) {
			return nil, fmt.Errorf("%w: input %q: %w", runtime.ErrBuffer, port.Key, err)
		}
	}
	for _, port := range ports {
		if a := inputs[port.Key]; port.ByValue {
			if a != nil {
				pinned.Pin(&a.Data[0])
				buffers = append(buffers, Buffer{port.UID, uintptr(unsafe.Pointer(&a.Data[0]))})
			}
			continue
		}
		if err := layout(port).Check(); err != nil {
			return nil, fmt.Errorf("%w: tensor %q: %w", runtime.ErrBuffer, port.Key, err)
		}
		memory, err := d.Alloc(layout(port).Bytes())
		if err != nil {
			return nil, err
		}
		defer memory.Close()
		image := make([]byte, layout(port).Bytes())
		buffers = append(buffers, Buffer{port.UID, memory.Address})
		if !port.Output {
			layout(port).Scatter(image, inputs[port.Key].Data)
		}
		if err := d.Upload(memory.Buffer, image); err != nil {
			return nil, err
		}
	}
	if err := runAndWait(p, g, d, sizesOf(ranged, g), workspace.Buffer, buffers); err != nil {
		return nil, err
	}
	outputs = map[string]*tensor.Array{}
	for _, port := range ports {
		if port.Output {
			image := make([]byte, layout(port).Bytes())
			if err := d.Download(image, runtime.Buffer{
				Address: addressOf(buffers, port.UID, 0), Bytes: len(image),
			}); err != nil {
				return nil, err
			}
			outputs[port.Key] = layout(port).Gather(image)
		}
	}
	return outputs, nil
}

// sizesOf returns the value that each of a graph's dims has in a copy with fixed shapes.
func sizesOf(ranged, fixed *ops.Graph) (sizes []int) {
	for _, d := range ranged.Dims {
		for i, t := range ranged.Tensors {
			if axis := slices.Index(t.Dims, d.Handle()); axis >= 0 {
				sizes = append(sizes, fixed.Tensors[i].Dims[axis])
				break
			}
		}
	}
	return sizes
}

// shapesOf returns those of a graph's ports, if it overrides shapes.
func shapesOf(g *ops.Graph) (shapes []Shape) {
	if !g.OverrideShapes {
		return nil
	}
	for _, p := range g.Ports() {
		shapes = append(shapes, Shape{UID: p.UID, Dims: p.Dims, Strides: p.Strides})
	}
	return shapes
}

// runAndWait also reports an index that was out of range, if the plan is the compiler's.
func runAndWait(
	p Plan, g *ops.Graph, d *runtime.Device, sizes []int, workspace runtime.Buffer, buffers []Buffer,
) (err error) {
	if ranged, ok := p.(rangedPlan); ok {
		err = ranged.ExecuteAt(0, sizes, workspace.Address, buffers, nil)
	} else {
		err = Execute(p, 0, workspace.Address, buffers, shapesOf(g))
	}
	if err := errors.Join(err, d.Sync(0)); err != nil {
		return err
	}
	return CheckIndices(p, 0, sizes, workspace.Address)
}

// CheckIndices is [runtime.Executable.CheckIndices] after a call at some sizes, if the plan is the compiler's.
func CheckIndices(p Plan, s runtime.Stream, sizes []int, workspace uintptr) error {
	if ranged, ok := p.(rangedPlan); ok {
		p = ranged.layouts[0].plan
	}
	own, isCompiled := p.(*compiled)
	if !isCompiled {
		return nil
	}
	e, err := own.beside(s)
	if err != nil {
		return err
	}
	sized, err := e.At(sizes...)
	if err != nil {
		return err
	}
	return sized.CheckIndices(s, runtime.Buffer{Address: workspace, Bytes: runtime.Unbounded})
}
