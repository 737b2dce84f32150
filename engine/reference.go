package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"unsafe"

	"hipdnn/engine/knob"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// reference waits for the stream, copies the inputs to the host, computes in float64 and copies the outputs back.
type reference struct{}

func (r reference) ID() int64  { return ID(r.Name()) }
func (reference) Name() string { return "HIPDNN_GO_REFERENCE" }

func (reference) Knobs(g *ops.Graph, _ *runtime.Device) ([]knob.Knob, error) {
	_, err := g.Expand()
	return nil, err
}

func (reference) Workspace(_ *ops.Graph, _ *runtime.Device, s knob.Settings) (int, error) {
	_, err := s.Resolve(nil)
	return 0, err
}

func (reference) Build(_ context.Context, g *ops.Graph, d *runtime.Device, s knob.Settings) (Plan, error) {
	if _, err := s.Resolve(nil); err != nil {
		return nil, err
	}
	g, err := g.Expand()
	if err != nil {
		return nil, err
	}
	return &evaluator{graph: g, device: d}, nil
}

type evaluator struct {
	graph  *ops.Graph
	device *runtime.Device
	closed atomic.Bool
}

func (*evaluator) WorkspaceBytes() int { return 0 }

func (e *evaluator) Close() error {
	e.closed.Store(true)
	return nil
}

func (e *evaluator) Execute(s runtime.Stream, _ uintptr, buffers []Buffer) error {
	if e.closed.Load() {
		return runtime.ErrClosed
	}
	device, err := e.device.Owner(s)
	if err != nil {
		return err
	}
	if err := device.Sync(s); err != nil {
		return err
	}
	ports, images, inputs := e.graph.Ports(), map[*ops.Tensor][]byte{}, map[string]*tensor.Array{}
	memory := func(p ops.Port) runtime.Buffer {
		return runtime.Buffer{Address: addressOf(buffers, p.UID, 0), Bytes: p.Bytes()}
	}
	for _, p := range ports {
		switch from := memory(p); {
		case from.Address == 0 && p.Constant != nil:
		case from.Address == 0:
			return fmt.Errorf("%w: there is none for tensor %q, whose uid is %d", runtime.ErrBuffer, p.Key, p.UID)
		case p.ByValue:
			images[p.Tensor] = hostBytes(from.Address, from.Bytes)
		default: // outputs too, whose gaps must stay as they are
			images[p.Tensor] = make([]byte, from.Bytes)
			if err := device.Download(images[p.Tensor], from); err != nil {
				return err
			}
		}
	}
	layout := func(p ops.Port) tensor.Ragged {
		r := tensor.Ragged{Desc: &p.Desc, Multiplier: p.RaggedMultiplier}
		if p.Ragged != nil {
			r.Offsets = p.Ragged.Gather(images[p.Ragged])
		}
		return r
	}
	for _, p := range ports {
		if !p.Output && images[p.Tensor] != nil {
			inputs[p.Key] = layout(p).Gather(images[p.Tensor])
		}
	}
	outputs, err := verify.Reference(context.Background(), e.graph, inputs)
	for _, p := range ports {
		if p.Output && err == nil {
			layout(p).Scatter(images[p.Tensor], outputs[p.Key].Data)
			err = device.Upload(memory(p), images[p.Tensor])
		}
	}
	return err
}

// hostBytes returns memory that the caller keeps in place.
func hostBytes(address uintptr, count int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), count)
}
