//go:build cgo

package verify

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// margin is how many bytes before and after each buffer must stay untouched.
const margin = 4096

// guarded is a buffer between two margins, with a copy of what they all should hold.
type guarded struct {
	runtime.Buffer
	memory *runtime.Memory
	start  int // of the buffer in the memory
	image  []byte
}

// guard allocates a buffer that is aligned as much as is promised, and no more. Its image is all poison.
func guard(device *runtime.Device, size, alignment int, poison byte) (guarded, error) {
	memory, err := device.Alloc(size + 2*(margin+alignment))
	if err != nil {
		return guarded{}, err
	}
	start := margin + (3*alignment-int((memory.Address+margin)%uintptr(2*alignment)))%(2*alignment)
	return guarded{memory.Slice(start, size), memory, start, bytes.Repeat([]byte{poison}, memory.Bytes)}, nil
}

// setting is how the memory of a run is prepared.
type setting struct {
	poison  byte
	inPlace bool // an output that replaces an input has that input's buffer
}

// observe runs once on poisoned memory, and checks that only the elements of outputs and the workspace changed.
// It may also keep what each launch leaves of the graph's tensors.
func observe(
	e *runtime.Executable, g *ops.Graph, inputs map[string]*tensor.Array, s setting, tapped bool,
) (*run, error) {
	device, p := e.Device(), e.Plan()
	size := max(p.WorkspaceBytes, 1)
	workspace := plan.Tensor{Output: true, Desc: tensor.Desc{
		Name: "the workspace", Type: tensor.U8, Dims: []int{size}, Strides: []int{1},
		Alignment: plan.WorkspaceAlignment,
	}}
	tensors := append(slices.Clip(p.Tensors), workspace)
	for i, port := range g.Ports() { // the graph says where elements lie, whatever the plan has made of that
		tensors[i].Strides = port.Strides
	}
	all, buffers := make([]guarded, len(tensors)), make([]runtime.Buffer, len(tensors))
	for i, t := range tensors {
		b, err := guard(device, t.Layout(inputs).Bytes(), max(t.Alignment, t.Type.Size()), s.poison)
		if err != nil {
			return nil, err
		}
		defer b.memory.Close()
		all[i], buffers[i] = b, b.Buffer
		switch a := inputs[t.Name]; {
		case t.Partial && a == nil:
			t.Layout(inputs).Scatter(b.image[b.start:], tensor.NewArray(t.Type, t.Dims...).Data)
		case t.Output && !t.Partial:
		case t.ByValue && a == nil:
			buffers[i] = runtime.Buffer{}
		case t.ByValue:
			buffers[i] = runtime.ScalarOf(a)
		default:
			t.Layout(inputs).Scatter(b.image[b.start:], a.Data)
		}
		if err := device.Upload(b.memory.Buffer, b.image); err != nil {
			return nil, err
		}
	}
	replaced := map[int]bool{}
	for i := range p.Tensors {
		if input := p.Replaced(i); input >= 0 && s.inPlace {
			all[i], buffers[i], replaced[input] = all[input], buffers[input], true
		}
	}
	r := &run{plan: p, outputs: map[string]*tensor.Array{}}
	if err := r.execute(e, buffers[len(p.Tensors)], buffers[:len(p.Tensors)], tapped); err != nil {
		return nil, err
	}
	for i, t := range tensors {
		if replaced[i] {
			continue
		}
		a, err := all[i].result(device, &t, inputs)
		if err != nil {
			return nil, err
		}
		if t.Output && i < len(p.Tensors) {
			r.outputs[t.Name] = a
		}
		all[i].image = nil
	}
	return r, nil
}

// execute stops after each launch that leaves a tensor of the graph in the workspace, if those are wanted.
func (r *run) execute(e *runtime.Executable, workspace runtime.Buffer, buffers []runtime.Buffer, tapped bool) error {
	device, done := e.Device(), 0
	upTo := func(end int) error {
		from := done
		done = max(done, end)
		return errors.Join(e.ExecuteLaunches(from, done, 0, workspace, buffers...), device.Sync(0))
	}
	r.temporaries = make([]*tensor.Array, len(r.plan.Taps))
	held := 0
	for i, tap := range r.plan.Taps {
		if !tapped || tap.Tensor != plan.Workspace {
			continue
		}
		held += tap.Bytes()
		if err := errors.Join(fitsMemory(2*held, "keeping each kernel's result"), upTo(tap.Launch+1)); err != nil {
			return err
		}
		data := make([]byte, tap.Bytes())
		if err := device.Download(data, runtime.Buffer{
			Address: workspace.Address + uintptr(tap.Offset), Bytes: len(data),
		}); err != nil {
			return err
		}
		r.temporaries[i] = tap.Gather(data)
	}
	if err := upTo(len(r.plan.Launches)); err != nil {
		return err
	}
	r.badIndex = e.CheckIndices(0, workspace)
	if !errors.Is(r.badIndex, tensor.ErrIndex) {
		return r.badIndex
	}
	return nil
}

// result returns an output's elements. It fails if any other byte has changed.
func (b *guarded) result(
	device *runtime.Device, t *plan.Tensor, inputs map[string]*tensor.Array,
) (a *tensor.Array, err error) {
	after, layout := make([]byte, len(b.image)), t.Layout(inputs)
	if err := device.Download(after, b.memory.Buffer); err != nil {
		return nil, err
	}
	if t.Output {
		a = layout.Gather(after[b.start:])
		layout.Scatter(b.image[b.start:], a.Data)
		clearSpareBits(&t.Desc, b.image[b.start:])
	}
	if bytes.Equal(after, b.image) {
		return a, nil
	}
	at := 0
	for after[at] == b.image[at] {
		at++
	}
	return nil, fmt.Errorf("%w: byte %d of %s %s, which spans %d, must not be written",
		ErrMismatch, at-b.start, t.Name, tensor.Shape(t.Type, t.Dims), layout.Bytes())
}

// clearSpareBits zeroes the bits that share a byte with an element, but belong to none.
func clearSpareBits(d *tensor.Desc, buffer []byte) {
	if d.Type.Bits() >= 8 {
		return
	}
	used := make([]byte, d.Bytes())
	d.Scatter(used, bytes.Repeat([]byte{0xff}, d.Elements()))
	for i, mask := range used {
		if mask != 0 {
			buffer[i] &= mask
		}
	}
}
