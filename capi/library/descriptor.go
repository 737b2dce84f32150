package main

/*
#include <stdlib.h>
#include <hipdnn_go/backend.h>
typedef const char* const_text;
typedef const uint8_t const_byte;
*/
import "C"

import (
	"context"
	"errors"
	"math"
	goruntime "runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/engine"
	"hipdnn/engine/knob"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/abi/listing"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/internal/graph/nodetype"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

type kind = C.hipdnnBackendDescriptorType_t

const (
	graphKind     kind = C.HIPDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR
	heuristicKind kind = C.HIPDNN_BACKEND_ENGINEHEUR_DESCRIPTOR
	engineKind    kind = C.HIPDNN_BACKEND_ENGINE_DESCRIPTOR
	configKind    kind = C.HIPDNN_BACKEND_ENGINECFG_DESCRIPTOR
	planKind      kind = C.HIPDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR
	packKind      kind = C.HIPDNN_BACKEND_VARIANT_PACK_DESCRIPTOR
	tensorKind    kind = C.HIPDNN_BACKEND_TENSOR_DESCRIPTOR
)

var kindNames = map[kind]string{
	graphKind: "graph", heuristicKind: "heuristic", engineKind: "engine", configKind: "configuration", planKind: "plan",
	packKind: "variant pack", tensorKind: "tensor",
}

func kindName(k kind) string {
	if operation, isOperation := nodetype.Descriptors[int(k)]; isOperation {
		return "operation " + operation.Name
	}
	return kindNames[k]
}

// descriptor holds the fields of every kind. Once it is finalized, only its texts change.
type descriptor struct {
	kind      kind
	mu        sync.Mutex
	finalized atomic.Bool
	texts     []C.hipdnnBackendFlatbufferData_t // in C's memory, handed out until it is collected

	// parent is the graph of a heuristic or an engine, the engine of a configuration, and the configuration of a plan.
	parent *descriptor

	tensor     *ops.Tensor
	value      *tensor.Array // of the tensor, until that is finalized
	node       *ops.Node
	operations []*descriptor // of a graph that is not deserialized

	graph   *ops.Graph
	handle  *handle
	device  *runtime.Device // that of the handle's stream, when the descriptor was finalized
	number  *int64          // a heuristic's mode, or an engine's id
	engines []engine.Engine
	knobs   []knob.Knob

	settings  knob.Settings
	workspace int // in bytes
	plan      engine.Plan
	lent      *runtime.Memory // the workspace for callers that bring none

	pack pack
}

var descriptors = &cabi.Table[*descriptor]{What: "the descriptor"}

// ready returns a finalized descriptor of a kind.
func ready(number uintptr, want kind) (*descriptor, error) {
	d, err := descriptors.Get(number)
	switch {
	case err != nil:
		return nil, err
	case d.kind != want:
		return nil, badParam("a descriptor of the kind %q was given for the %s", kindName(d.kind), kindName(want))
	case !d.finalized.Load():
		return nil, fail(C.HIPDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "the %s is not finalized", kindName(want))
	}
	return d, nil
}

// withDescriptor runs an entry point that may change one.
func withDescriptor(
	name string, given C.hipdnnBackendDescriptor_t, body func(*descriptor) error, args ...uintptr,
) status {
	return guard(name, func() error {
		d, err := descriptors.Get(cabi.Number(given))
		if err != nil {
			return err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		return body(d)
	}, append([]uintptr{cabi.Number(given)}, args...)...)
}

// root returns the graph's descriptor.
func (d *descriptor) root() *descriptor {
	for d.parent != nil {
		d = d.parent
	}
	return d
}

// keep copies bytes to where C can read them for as long as the descriptor lasts.
func (d *descriptor) keep(data []byte) {
	memory := C.CBytes(slices.Concat(data, []byte{0}))
	d.texts = append(d.texts, C.hipdnnBackendFlatbufferData_t{ptr: memory, size: C.size_t(len(data))})
	goruntime.AddCleanup(d, func(p unsafe.Pointer) { C.free(p) }, memory)
}

func (d *descriptor) finalize() (err error) {
	g := d.root()
	switch {
	case d.kind == packKind:
		return d.pack.finalize()
	case d.kind == tensorKind:
		return d.finalizeTensor()
	case d.node != nil:
		return d.finalizeOperation()
	case d.kind == graphKind:
		return d.finalizeGraph()
	case d.parent == nil:
		return badParam("the %s lacks its %s", kindName(d.kind), kindName(parentKinds[d.kind]))
	case d.number == nil && d.kind == heuristicKind:
		return badParam("the %s lacks its mode", kindName(d.kind))
	case d.number == nil && d.kind == engineKind:
		return badParam("the %s lacks its id", kindName(d.kind))
	}
	if d.device, err = g.handle.Device(); err != nil {
		return err
	}
	switch device := d.device; d.kind {
	case heuristicKind:
		d.engines, _ = engine.Rank(g.handle.engines, g.graph, device) // having none is a result
	case engineKind:
		e, unknown := engine.Find(g.handle.engines, strconv.FormatInt(*d.number, 10))
		if unknown != nil {
			return unknown
		}
		d.engines = []engine.Engine{e}
		d.knobs, err = e.Knobs(g.graph, device)
	case configKind:
		d.workspace, err = d.parent.engines[0].Workspace(g.graph, device, d.settings)
	case planKind:
		if d.plan, err = d.parent.parent.engines[0].Build(context.Background(), g.graph, device,
			d.parent.settings); err == nil {
			d.workspace = d.plan.WorkspaceBytes()
		}
	}
	return err
}

var parentKinds = map[kind]kind{
	heuristicKind: graphKind, engineKind: graphKind, configKind: engineKind, planKind: configKind,
}

//export hipdnnBackendCreateAndDeserializeGraph_ext
func hipdnnBackendCreateAndDeserializeGraph_ext(
	to *C.hipdnnBackendDescriptor_t, data *C.const_byte, size C.size_t,
) status {
	return guard("hipdnnBackendCreateAndDeserializeGraph_ext", func() error {
		if to == nil || data == nil {
			return cabi.Null("the result or the graph")
		} else if size == 0 || size > math.MaxInt32 {
			return badParam("a graph cannot have %d bytes", size)
		}
		g, err := graphfile.Unmarshal(copied(data, size))
		if err == nil {
			cabi.Add(descriptors, &descriptor{kind: graphKind, graph: g}, to)
		}
		return err
	}, uintptr(size))
}

//export hipdnnBackendCreateDescriptor
func hipdnnBackendCreateDescriptor(k C.hipdnnBackendDescriptorType_t, to *C.hipdnnBackendDescriptor_t) status {
	return guard("hipdnnBackendCreateDescriptor", func() error {
		d := newDescriptor(k)
		if to == nil {
			return cabi.Null("the result")
		} else if d == nil {
			return fail(C.HIPDNN_STATUS_NOT_SUPPORTED, "descriptors of type %d are not supported", k)
		}
		cabi.Add(descriptors, d, to)
		return nil
	}, uintptr(k))
}

//export hipdnnBackendDestroyDescriptor
func hipdnnBackendDestroyDescriptor(given C.hipdnnBackendDescriptor_t) status {
	return withDescriptor("hipdnnBackendDestroyDescriptor", given, func(d *descriptor) error {
		if _, err := descriptors.Remove(cabi.Number(given)); err != nil || d.plan == nil {
			return err
		}
		if d.lent != nil {
			return errors.Join(d.plan.Close(), d.lent.Close())
		}
		return d.plan.Close()
	})
}

//export hipdnnBackendFinalize
func hipdnnBackendFinalize(given C.hipdnnBackendDescriptor_t) status {
	return withDescriptor("hipdnnBackendFinalize", given, func(d *descriptor) error {
		if d.finalized.Load() {
			return badParam("the %s is finalized already", kindName(d.kind))
		}
		err := d.finalize()
		d.finalized.Store(err == nil)
		return err
	})
}

//export hipdnnDescribeGraph_go
func hipdnnDescribeGraph_go(given C.hipdnnBackendDescriptor_t, to *C.const_text) status {
	return withDescriptor("hipdnnDescribeGraph_go", given, func(d *descriptor) error {
		if _, err := ready(cabi.Number(given), graphKind); err != nil {
			return err
		} else if to == nil {
			return cabi.Null("the result")
		}
		if d.texts == nil {
			device, err := d.handle.Device()
			if err != nil {
				return err
			}
			text, err := json.Marshal(listing.Of(d.handle.engines, d.graph, device))
			if err != nil {
				return err
			}
			d.keep(text)
		}
		*to = C.const_text(d.texts[0].ptr)
		return nil
	})
}
