package runtime

import (
	"errors"

	"hipdnn/internal/base/num"
	"hipdnn/plan"
	"hipdnn/tensor"
)

// Binding is device memory for every tensor of an executable, and for its workspace. An output that replaces an input
// has that input's buffer.
type Binding struct {
	Buffers   []Buffer // in the order of the plan's tensors
	Workspace Buffer

	executable *Executable
	memory     *Memory
	layouts    []tensor.Ragged
	replay     replay
}

// Bind allocates memory for the executable and uploads its inputs, which are found by name and give the run-time sizes.
func (e *Executable) Bind(inputs map[string]*tensor.Array) (*Binding, error) {
	e, err := e.taking(inputs)
	if err != nil {
		return nil, err
	}
	b, err := e.allocate(inputs)
	if err != nil {
		return nil, err
	}
	if err := b.upload(inputs); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// allocate gives a ragged tensor room for any batches that follow one another, and for those of the inputs.
func (e *Executable) allocate(inputs map[string]*tensor.Array) (*Binding, error) {
	const granule = 256
	e.mu.RLock()
	defer e.mu.RUnlock()
	if e.modules == nil {
		return nil, ErrClosed
	}
	size, sizes := e.plan.WorkspaceBytes, make([]int, len(e.plan.Tensors))
	for i, t := range e.plan.Tensors {
		if t.Replaces == "" {
			sizes[i] = max(t.FullBytes(), t.Layout(inputs).Bytes())
		}
		size += sizes[i] + max(granule, t.Alignment)
	}
	memory, err := e.device.Alloc(size)
	if err != nil {
		return nil, err
	}
	b := &Binding{Workspace: memory.Slice(0, e.plan.WorkspaceBytes), executable: e, memory: memory}
	next := memory.Address + uintptr(e.plan.WorkspaceBytes)
	for i, t := range e.plan.Tensors {
		buffer := Buffer{num.RoundUp(next, uintptr(max(granule, t.Alignment))), sizes[i]}
		b.Buffers, next = append(b.Buffers, buffer), buffer.Address+uintptr(buffer.Bytes)
	}
	for i := range b.Buffers {
		if input := e.plan.Replaced(i); input >= 0 {
			b.Buffers[i] = b.Buffers[input]
		}
	}
	return b, nil
}

// holds reports whether each ragged tensor has room for the rows that some inputs address.
func (b *Binding) holds(inputs map[string]*tensor.Array) bool {
	for i := range b.Buffers {
		if t := &b.executable.plan.Tensors[i]; t.Compact() && t.Layout(inputs).Bytes() > b.Buffers[i].Bytes {
			return false
		}
	}
	return true
}

func (b *Binding) upload(inputs map[string]*tensor.Array) error {
	b.layouts = nil
	for i, t := range b.executable.plan.Tensors {
		b.layouts = append(b.layouts, t.Layout(inputs))
		switch {
		case t.Output && !t.Partial:
		case t.ByValue && inputs[t.Name] == nil:
			b.Buffers[i] = Buffer{}
		case t.ByValue:
			b.Buffers[i] = ScalarOf(inputs[t.Name])
		default:
			data := make([]byte, b.layouts[i].Bytes())
			if given := inputs[t.Name]; given != nil { // otherwise it is a partial output, which starts as zeros
				b.layouts[i].Scatter(data, given.Data)
			}
			if err := b.executable.device.Upload(b.Buffers[i], data); err != nil {
				return err
			}
		}
	}
	return nil
}

// Plan returns the plan at the sizes of the inputs.
func (b *Binding) Plan() *plan.Plan { return b.executable.plan }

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

// Outputs waits for a stream and downloads the outputs, unless an index was out of range.
func (b *Binding) Outputs(s Stream) (map[string]*tensor.Array, error) {
	if b.memory.Address == 0 {
		return nil, ErrClosed
	}
	d, outputs := b.executable.device, map[string]*tensor.Array{}
	if err := d.Sync(s); err != nil {
		return nil, err
	}
	if err := b.executable.CheckIndices(s, b.Workspace); err != nil {
		return nil, err
	}
	for i, t := range b.executable.plan.Tensors {
		if t.Output {
			data := make([]byte, b.layouts[i].Bytes())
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

// Run copies inputs to the device, runs the plan once and returns its outputs. For a plan of many launches, such as a
// model's, later calls with the same sizes reuse its memory and replay it as one captured graph. To keep data on the
// device, use [Executable.Bind] or [Executable.Execute].
func (e *Executable) Run(inputs map[string]*tensor.Array) (outputs map[string]*tensor.Array, err error) {
	if e, err = e.taking(inputs); err != nil {
		return nil, err
	}
	b := e.idle.take(e.sizes)
	if b != nil && !b.holds(inputs) {
		if err := b.Close(); err != nil {
			return nil, err
		}
		b = nil
	}
	again := b != nil
	if !again {
		if b, err = e.allocate(inputs); err != nil {
			return nil, err
		}
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.Close())
		} else {
			err = e.idle.keep(b)
		}
	}()
	if err = b.upload(inputs); err == nil && again && b.replay.handle == 0 {
		err = b.Capture()
	}
	if err == nil {
		err = b.Execute(0)
	}
	if err != nil {
		return nil, err
	}
	return b.Outputs(0)
}
