package main

/*
#include <hipdnn_go/backend.h>
typedef const hipdnnPluginDeviceBuffer_t const_buffer;
typedef const size_t const_size;
typedef const int64_t const_int64;
*/
import "C"

import (
	"errors"
	"slices"
	"unsafe"

	"hipdnn/engine"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/abi/listing"
	"hipdnn/runtime"
)

// pack holds the attributes of a variant pack, and once that is finalized, what they say.
type pack struct {
	uids      []int64
	addresses []uintptr
	scratch   uintptr
	// The overrides' dims and strides lie end to end, with a rank for each uid.
	overriddenUIDs []int64
	ranks          []int
	dims, strides  []int

	buffers []engine.Buffer
	shapes  []engine.Shape
}

func (p *pack) finalize() error {
	if len(p.uids) != len(p.addresses) || len(p.uids) == 0 {
		return badParam("the variant pack has %d uids and %d pointers; it needs as many of each, and some",
			len(p.uids), len(p.addresses))
	}
	if len(slices.Compact(slices.Sorted(slices.Values(p.uids)))) < len(p.uids) {
		return badParam("the variant pack has a uid twice")
	}
	p.buffers, p.shapes = nil, nil
	for i, uid := range p.uids {
		p.buffers = append(p.buffers, engine.Buffer{UID: uid, Address: p.addresses[i]})
	}
	malformed := badParam(
		"the variant pack overrides %d uids, with the ranks %v, %d dims and %d strides; each uid needs a rank, and so "+
			"many of both", len(p.overriddenUIDs), p.ranks, len(p.dims), len(p.strides))
	if len(p.ranks) != len(p.overriddenUIDs) || len(p.dims) != len(p.strides) {
		return malformed
	}
	dims, strides := p.dims, p.strides
	for i, rank := range p.ranks {
		if rank < 1 || rank > len(dims) {
			return malformed
		}
		p.shapes = append(p.shapes, engine.Shape{UID: p.overriddenUIDs[i], Dims: dims[:rank], Strides: strides[:rank]})
		dims, strides = dims[rank:], strides[rank:]
	}
	if len(dims) > 0 {
		return malformed
	}
	return nil
}

//export hipdnnBackendExecute
func hipdnnBackendExecute(h C.hipdnnHandle_t, plan, pack C.hipdnnBackendDescriptor_t) status {
	return withHandle("hipdnnBackendExecute", h, func(h *handle) error {
		p, err := ready(cabi.Number(plan), planKind)
		v, unusable := ready(cabi.Number(pack), packKind)
		if err != nil || unusable != nil {
			return errors.Join(err, unusable)
		}
		wanted, err := h.Device()
		reached, lost := p.device.Owner(h.Stream())
		if err != nil || lost != nil {
			return errors.Join(err, lost)
		}
		if reached.Name != wanted.Name {
			return badParam("the plan is for %s, but the handle is for %s", p.device.Name, wanted.Name)
		}
		return engine.Execute(p.plan, h.Stream(), v.pack.scratch, v.pack.buffers, v.pack.shapes)
	})
}

// ints views the caller's 64-bit integers, if there are any.
func ints[T any](first *T, count C.uint32_t) []int {
	if first == nil {
		return nil
	}
	return unsafe.Slice((*int)(unsafe.Pointer(first)), count)
}

//export hipdnnExecute_go
func hipdnnExecute_go(plan C.hipdnnBackendDescriptor_t, stream C.hipStream_t, workspace unsafe.Pointer,
	buffers *C.const_buffer, count C.uint32_t,
) status {
	return guard("hipdnnExecute_go", func() error {
		return callOf(stream, workspace, buffers, count).execute(cabi.Number(plan))
	}, cabi.Number(plan))
}

//export hipdnnExecuteSized_go
func hipdnnExecuteSized_go(plan C.hipdnnBackendDescriptor_t, stream C.hipStream_t, workspace unsafe.Pointer,
	buffers *C.const_buffer, bytes *C.const_size, count C.uint32_t,
) status {
	return guard("hipdnnExecuteSized_go", func() error {
		if bytes == nil {
			return cabi.Null("the sizes")
		}
		c := callOf(stream, workspace, buffers, count)
		c.bytes = ints(bytes, count)
		return c.execute(cabi.Number(plan))
	}, cabi.Number(plan))
}

//export hipdnnExecuteAt_go
func hipdnnExecuteAt_go(plan C.hipdnnBackendDescriptor_t, stream C.hipStream_t, workspace unsafe.Pointer,
	buffers *C.const_buffer, bytes *C.const_size, count C.uint32_t, sizes *C.const_int64, sizeCount C.uint32_t,
) status {
	return guard("hipdnnExecuteAt_go", func() error {
		if sizes == nil {
			return cabi.Null("the sizes")
		}
		c := callOf(stream, workspace, buffers, count)
		c.bytes, c.sizes = ints(bytes, count), ints(sizes, sizeCount)
		return c.execute(cabi.Number(plan))
	}, cabi.Number(plan))
}

// call is an execution without a variant pack.
type call struct {
	stream    runtime.Stream
	workspace uintptr
	buffers   []engine.Buffer
	bytes     []int // of each buffer, if they are known
	sizes     []int // the run-time ones, if there are any
}

func callOf(stream C.hipStream_t, workspace unsafe.Pointer, buffers *C.const_buffer, count C.uint32_t) call {
	c := call{stream: runtime.Stream(cabi.Number(stream)), workspace: uintptr(workspace)}
	if buffers != nil {
		c.buffers = unsafe.Slice((*engine.Buffer)(unsafe.Pointer(buffers)), count)
	}
	return c
}

func (c call) execute(plan uintptr) error {
	p, err := ready(plan, planKind)
	if err != nil {
		return err
	} else if c.buffers == nil {
		return cabi.Null("the buffers")
	}
	if c.workspace == 0 && c.stream == 0 && p.workspace > 0 {
		// Runs are queued one at a time on the default stream, whose order lets them all share a workspace.
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.lent == nil {
			if p.lent, err = p.device.Alloc(p.workspace); err != nil {
				return err
			}
		}
		c.workspace = p.lent.Address
	}
	if c.sizes != nil {
		ranged, err := p.rangedPlan()
		if err != nil {
			return err
		}
		return ranged.ExecuteAt(c.stream, c.sizes, c.workspace, c.buffers, c.bytes)
	}
	if sized, ok := p.plan.(engine.SizedPlan); ok {
		return sized.ExecuteSized(c.stream, c.workspace, c.buffers, c.bytes)
	}
	return p.plan.Execute(c.stream, c.workspace, c.buffers)
}

func (d *descriptor) rangedPlan() (engine.RangedPlan, error) {
	ranged, ok := d.plan.(engine.RangedPlan)
	if !ok {
		return nil, badParam("the plan's graph has no run-time sizes")
	}
	return ranged, nil
}

//export hipdnnGetShapes_go
func hipdnnGetShapes_go(
	plan C.hipdnnBackendDescriptor_t, sizes *C.const_int64, sizeCount C.uint32_t, to *C.int64_t, room C.uint32_t,
) status {
	return guard("hipdnnGetShapes_go", func() error {
		p, err := ready(cabi.Number(plan), planKind)
		if err != nil {
			return err
		} else if sizes == nil || to == nil {
			return cabi.Null("the sizes or the result")
		}
		ranged, err := p.rangedPlan()
		if err != nil {
			return err
		}
		tensors, workspace, err := ranged.TensorsAt(ints(sizes, sizeCount))
		if err != nil {
			return err
		}
		numbers := []int{workspace}
		for i, port := range p.root().graph.Ports() {
			t := &tensors[i]
			numbers = slices.Concat(numbers, []int{listing.Bytes(t, port.Ragged != nil)}, t.Dims, t.Strides)
		}
		if copy(ints(to, room), numbers) < len(numbers) {
			return fail(C.HIPDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT, "there must be room for %d numbers", len(numbers))
		}
		return nil
	}, cabi.Number(plan))
}
