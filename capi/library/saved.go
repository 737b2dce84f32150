package main

/*
#include <hipdnn_go/backend.h>
typedef const uint8_t const_byte;
*/
import "C"

import (
	"math"
	"unsafe"

	"hipdnn/engine"
	"hipdnn/internal/abi/cabi"
	"hipdnn/runtime"
)

//export hipdnnBackendGetSerializedExecutionPlan_ext
func hipdnnBackendGetSerializedExecutionPlan_ext(
	plan C.hipdnnBackendDescriptor_t, room C.size_t, size *C.size_t, to *C.uint8_t,
) status {
	return guard("hipdnnBackendGetSerializedExecutionPlan_ext", func() error {
		p, err := ready(cabi.Number(plan), planKind)
		if err != nil {
			return err
		} else if size == nil {
			return cabi.Null("the size")
		}
		data, err := engine.Stored{Plan: p.plan, Graph: p.root().graph}.Marshal()
		if err != nil {
			return err
		}
		*size = C.size_t(len(data))
		if to != nil && room < *size {
			return fail(C.HIPDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT, "there must be room for %d bytes", len(data))
		} else if to != nil {
			copy(unsafe.Slice((*byte)(to), len(data)), data)
		}
		return nil
	}, cabi.Number(plan))
}

//export hipdnnBackendCreateAndDeserializeExecutionPlan_ext
func hipdnnBackendCreateAndDeserializeExecutionPlan_ext(
	h C.hipdnnHandle_t, to *C.hipdnnBackendDescriptor_t, data *C.const_byte, size C.size_t,
) status {
	return withHandle("hipdnnBackendCreateAndDeserializeExecutionPlan_ext", h, func(h *handle) error {
		if to == nil || data == nil {
			return cabi.Null("the result or the plan")
		} else if size > math.MaxInt {
			return badParam("a plan cannot have %d bytes", size)
		}
		device, err := h.Device()
		if err != nil {
			return err
		}
		s, err := engine.LoadPlan(copied(data, size), device)
		if err == nil {
			cabi.Add(descriptors, storedPlan(s, h, device), to)
		}
		return err
	})
}

// storedPlan returns a finalized plan, whose parent is its graph.
func storedPlan(s engine.Stored, h *handle, device *runtime.Device) *descriptor {
	g := &descriptor{kind: graphKind, graph: s.Graph, handle: h}
	p := &descriptor{kind: planKind, parent: g, device: device, plan: s.Plan, workspace: s.Plan.WorkspaceBytes()}
	g.finalized.Store(true)
	p.finalized.Store(true)
	return p
}
