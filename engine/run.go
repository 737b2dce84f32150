package engine

import (
	"errors"
	"fmt"
	goruntime "runtime"
	"unsafe"

	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// Run copies inputs to the device, runs a plan of the graph once and returns its outputs. Both are found by their keys:
// see [ops.Port].
func Run(
	p Plan, g *ops.Graph, d *runtime.Device, inputs map[string]*tensor.Array,
) (outputs map[string]*tensor.Array, err error) {
	if g, err = g.Finalize(); err != nil {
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
	if err := errors.Join(p.Execute(0, workspace.Address, buffers), d.Sync(0)); err != nil {
		return nil, err
	}
	if own, ok := p.(*compiled); ok {
		if err := own.CheckIndices(0, workspace.Buffer); err != nil {
			return nil, err
		}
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
