//go:build cgo

package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// margin is how many bytes before and after each buffer must stay untouched.
const margin = 4096

// Check runs an executable that was compiled from g and compares it with the reference.
//
// Outputs, gaps, margins and the workspace are poisoned first. It runs twice, with two poisons, and
// the results must agree bit for bit, so that nothing can depend on memory that was never written. If the plan
// uses atomics, each run must agree with the reference instead.
func Check(ctx context.Context, g *ops.Graph, e *runtime.Executable, inputs map[string]*tensor.Array) (Report, error) {
	expected, err := ExpectFor(ctx, g, e.Plan(), inputs)
	if err != nil {
		return Report{}, err
	}
	return expected.check(e, 0xff, 0x5b) // NaN, and then a large number
}

// Expected is the reference's result for some inputs, against which several programs can be checked.
type Expected struct {
	Inputs        map[string]*tensor.Array
	ports         []ops.Port
	exact, shaken map[*ops.Tensor]*values
}

// Expect evaluates the reference.
func Expect(ctx context.Context, g *ops.Graph, inputs map[string]*tensor.Array) (*Expected, error) {
	return ExpectFor(ctx, g, &plan.Plan{}, inputs)
}

// ExpectFor is [Expect] with the bounds for a plan, which are wider if its products shorten their operands, as TF32 does.
func ExpectFor(ctx context.Context, g *ops.Graph, p *plan.Plan, inputs map[string]*tensor.Array) (*Expected, error) {
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	x := &Expected{Inputs: inputs, ports: g.Ports()}
	allowed := shortcuts{tf32: p.TF32, flushHalves: p.FlushesHalves, roundHalves: p.RoundsHalves}
	if x.exact, err = evaluate(ctx, g, inputs, liberties{shortcuts: allowed}); err == nil && isDeep(g) {
		x.shaken, err = evaluate(ctx, g, inputs, liberties{rand.New(rand.NewPCG(1, 1)), allowed})
	}
	if err != nil {
		return nil, err
	}
	return x, nil
}

// Check is the function [Check] with one run.
func (x *Expected) Check(e *runtime.Executable) (Report, error) { return x.check(e, 0xff) }

func (x *Expected) check(e *runtime.Executable, poisons ...byte) (report Report, err error) {
	if !slices.EqualFunc(x.ports, e.Plan().Tensors, func(p ops.Port, t plan.Tensor) bool {
		return p.Key == t.Name && p.Type == t.Type && p.Output == t.Output && slices.Equal(p.Dims, t.Dims)
	}) {
		return Report{}, fmt.Errorf("%w: the program's tensors are not those of the graph", ErrMismatch)
	}
	runs := make([]map[string]*tensor.Array, len(poisons))
	for i, poison := range poisons {
		if runs[i], err = runPoisoned(e, x.ports, x.Inputs, poison); err != nil {
			return report, err
		}
		for _, p := range x.ports {
			switch {
			case !p.Output:
			case i == 0:
				err = x.compare(&report, p, runs[i][p.Key])
			case e.Plan().Atomics:
				err = x.compare(&Report{}, p, runs[i][p.Key])
			case !bytes.Equal(runs[0][p.Key].Data, runs[i][p.Key].Data):
				err = fmt.Errorf("%w: %v differs between two runs", ErrMismatch, p.Tensor)
			}
			if err != nil {
				return report, err
			}
		}
	}
	return report, nil
}

func (x *Expected) compare(report *Report, p ops.Port, got *tensor.Array) error {
	if err := report.compare(p, got, x.exact[p.Tensor]); err != nil || x.shaken == nil {
		return err
	}
	return report.compareTogether(p, got, x.exact[p.Tensor], x.shaken[p.Tensor])
}

// guarded is a buffer between two margins, with a copy of what they all should hold.
type guarded struct {
	memory *runtime.Memory
	start  int // of the buffer in the memory
	image  []byte
}

// runPoisoned runs once, and checks that only the elements of outputs and the workspace changed.
func runPoisoned(e *runtime.Executable, ports []ops.Port, inputs map[string]*tensor.Array, poison byte) (map[string]*tensor.Array, error) {
	device, workspace := e.Device(), &ops.Tensor{Desc: tensor.Desc{Type: tensor.U8, Alignment: plan.WorkspaceAlignment}}
	workspace.Name, workspace.Dims, workspace.Strides = "the workspace", []int{max(e.Plan().WorkspaceBytes, 1)}, []int{1}
	ports = append(slices.Clip(ports), ops.Port{Tensor: workspace, Output: true})
	layout := func(i int) tensor.Ragged {
		if ports[i].Ragged == nil {
			return tensor.Ragged{Desc: &ports[i].Desc}
		}
		return e.Plan().Tensors[i].Layout(inputs)
	}
	all, buffers := make([]guarded, len(ports)), make([]runtime.Buffer, len(ports))
	for i, p := range ports {
		alignment := max(p.Alignment, p.Type.Size())
		size := layout(i).Bytes()
		memory, err := device.Alloc(size + 2*(margin+alignment))
		if err != nil {
			return nil, err
		}
		defer memory.Close()
		// The buffer is aligned as much as the graph promises, and no more.
		start := margin + (3*alignment-int((memory.Address+margin)%uintptr(2*alignment)))%(2*alignment)
		all[i], buffers[i] = guarded{memory, start, bytes.Repeat([]byte{poison}, memory.Bytes)}, memory.Slice(start, size)
		switch a := inputs[p.Key]; {
		case p.Output:
		case p.ByValue && a == nil:
			buffers[i] = runtime.Buffer{}
		case p.ByValue:
			buffers[i] = runtime.Scalar(p.Type, a.At(0))
		default:
			layout(i).Scatter(all[i].image[start:], a.Data)
		}
		if err := device.Upload(memory.Buffer, all[i].image); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(e.Execute(0, buffers[len(ports)-1], buffers[:len(ports)-1]...), device.Sync(0)); err != nil {
		return nil, err
	}
	outputs := map[string]*tensor.Array{}
	for i, p := range ports {
		b, after := all[i], make([]byte, len(all[i].image))
		if err := device.Download(after, b.memory.Buffer); err != nil {
			return nil, err
		}
		if p.Output {
			outputs[p.Key] = layout(i).Gather(after[b.start:])
			layout(i).Scatter(b.image[b.start:], outputs[p.Key].Data)
			clearSpareBits(&p.Desc, b.image[b.start:])
		}
		if !bytes.Equal(after, b.image) {
			at := 0
			for after[at] == b.image[at] {
				at++
			}
			return nil, fmt.Errorf("%w: byte %d of %v, which spans %d, must not be written", ErrMismatch, at-b.start, p.Tensor, layout(i).Bytes())
		}
	}
	return outputs, nil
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
