package runtime

import (
	"errors"
	"fmt"

	"hipdnn/internal/num"
	"hipdnn/tensor"
)

// Binding is device memory for every tensor of an executable, and for its workspace.
type Binding struct {
	Buffers   []Buffer // in the order of the plan's tensors
	Workspace Buffer

	executable *Executable
	memory     *Memory
	layouts    []tensor.Ragged
	replay     replay
}

// Bind allocates memory for the executable and uploads its inputs, which are found by name.
func (e *Executable) Bind(inputs map[string]*tensor.Array) (*Binding, error) {
	const granule = 256
	size := e.plan.WorkspaceBytes
	for _, t := range e.plan.Tensors {
		if err := inputs[t.Name].Fits(&t.Desc); err != nil && !t.Output && (t.Default == nil || inputs[t.Name] != nil) {
			return nil, fmt.Errorf("%w: input %q: %w", ErrBuffer, t.Name, err)
		}
		size += t.Bytes() + max(granule, t.Alignment)
	}
	memory, err := e.device.Alloc(size)
	if err != nil {
		return nil, err
	}
	b := &Binding{Workspace: memory.Slice(0, e.plan.WorkspaceBytes), executable: e, memory: memory}
	next := memory.Address + uintptr(e.plan.WorkspaceBytes)
	for _, t := range e.plan.Tensors {
		if b.layouts = append(b.layouts, t.Layout(inputs)); t.ByValue {
			if b.Buffers = append(b.Buffers, Buffer{}); inputs[t.Name] != nil {
				b.Buffers[len(b.Buffers)-1] = Scalar(t.Type, inputs[t.Name].At(0))
			}
			continue
		}
		buffer := Buffer{num.RoundUp(next, uintptr(max(granule, t.Alignment))), t.Bytes()}
		b.Buffers, next = append(b.Buffers, buffer), buffer.Address+uintptr(buffer.Bytes)
		if t.Output {
			continue
		}
		data := make([]byte, t.Bytes())
		t.Layout(inputs).Scatter(data, inputs[t.Name].Data)
		if err := e.device.Upload(buffer, data); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	return b, nil
}

// Execute queues the executable on this memory.
func (b *Binding) Execute(s Stream) error {
	if b.memory.Address == 0 {
		return ErrClosed
	}
	if b.captured() {
		return b.launchReplay(s)
	}
	return b.executable.Execute(s, b.Workspace, b.Buffers...)
}

// Outputs waits for a stream and downloads the outputs.
func (b *Binding) Outputs(s Stream) (map[string]*tensor.Array, error) {
	if b.memory.Address == 0 {
		return nil, ErrClosed
	}
	d, outputs := b.executable.device, map[string]*tensor.Array{}
	if err := d.Sync(s); err != nil {
		return nil, err
	}
	for i, t := range b.executable.plan.Tensors {
		if t.Output {
			data := make([]byte, t.Bytes())
			if err := d.Download(data, b.Buffers[i]); err != nil {
				return nil, err
			}
			outputs[t.Name] = b.layouts[i].Gather(data)
		}
	}
	return outputs, nil
}

// Close frees the memory.
func (b *Binding) Close() error { return errors.Join(b.forget(), b.memory.Close()) }

// Run copies inputs to the device, runs the plan once and returns its outputs. To run it repeatedly,
// use [Executable.Bind] or [Executable.Execute].
func (e *Executable) Run(inputs map[string]*tensor.Array) (outputs map[string]*tensor.Array, err error) {
	b, err := e.Bind(inputs)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if err := b.Execute(0); err != nil {
		return nil, err
	}
	return b.Outputs(0)
}
