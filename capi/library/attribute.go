package main

/*
#include <stdlib.h>
#include <hipdnn_go/backend.h>
typedef const char* const_text;
typedef const void* const_pointer;
*/
import "C"

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"unsafe"

	"hipdnn/engine/knob"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/abi/wire"
)

// elements is the caller's array.
type elements struct {
	first unsafe.Pointer
	count int
}

func view[T any](e elements) []T { return unsafe.Slice((*T)(e.first), e.count) }

// attribute says how one is set and got, if it can be. Getting writes what there is room for, and returns how many
// elements there are.
type attribute struct {
	owner kind
	kind  C.hipdnnBackendAttributeType_t
	list  bool
	set   func(d *descriptor, from elements) error
	get   func(d *descriptor, to elements) (int, error)
}

func getting[T any](values func(d *descriptor) []T) func(*descriptor, elements) (int, error) {
	return func(d *descriptor, to elements) (int, error) {
		copy(view[T](to), values(d))
		return len(values(d)), nil
	}
}

func parent(owner kind) attribute {
	return attribute{
		owner: owner, kind: C.HIPDNN_TYPE_BACKEND_DESCRIPTOR,
		set: func(d *descriptor, from elements) error {
			given, err := ready(view[uintptr](from)[0], parentKinds[owner])
			d.parent = cmp.Or(given, d.parent)
			return err
		},
		get: func(d *descriptor, to elements) (int, error) {
			if d.parent.kind != parentKinds[owner] {
				return 0, fail(C.HIPDNN_STATUS_NOT_SUPPORTED, "a plan that was deserialized has no configuration")
			} else if to.count > 0 {
				cabi.Add(descriptors, d.parent, &view[uintptr](to)[0])
			}
			return 1, nil
		},
	}
}

func workspace(owner kind) attribute {
	return attribute{owner: owner, kind: C.HIPDNN_TYPE_INT64, get: getting(func(d *descriptor) []int64 {
		return []int64{int64(d.workspace)}
	})}
}

// packList is a list of 64-bit words in a variant pack.
func packList[T any](kind C.hipdnnBackendAttributeType_t, field func(p *pack) *[]T) attribute {
	return attribute{
		owner: packKind, kind: kind, list: true, get: getting(func(d *descriptor) []T { return *field(&d.pack) }),
		set: func(d *descriptor, from elements) error {
			*field(&d.pack) = slices.Clone(view[T](from))
			return nil
		},
	}
}

var overridesShapes = getting(func(d *descriptor) []bool { return []bool{d.root().graph.OverrideShapes} })

func handleOf(owner kind) attribute {
	return attribute{owner: owner, kind: C.HIPDNN_TYPE_HANDLE, set: func(d *descriptor, from elements) error {
		h, err := handles.Get(view[uintptr](from)[0])
		d.handle = cmp.Or(h, d.handle)
		return err
	}}
}

// attributes holds those that are not just a field: see [descriptor.field].
var attributes = map[C.hipdnnBackendAttributeName_t]attribute{
	C.HIPDNN_ATTR_OPERATIONGRAPH_HANDLE: handleOf(graphKind),
	C.HIPDNN_ATTR_OPERATIONGRAPH_OPS: {
		owner: graphKind, kind: C.HIPDNN_TYPE_BACKEND_DESCRIPTOR, list: true, set: addOperations,
	},

	C.HIPDNN_ATTR_TENSOR_VALUE_EXT: {
		owner: tensorKind, kind: C.HIPDNN_TYPE_CHAR, list: true, set: setValue, get: getting(valueOf),
	},
	C.HIPDNN_ATTR_TENSOR_IS_BY_VALUE: {
		owner: tensorKind, kind: C.HIPDNN_TYPE_BOOLEAN,
		get: getting(func(d *descriptor) []bool { return []bool{valueOf(d) != nil} }),
	},

	C.HIPDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH: parent(heuristicKind),
	C.HIPDNN_ATTR_ENGINEHEUR_RESULTS: {
		owner: heuristicKind, kind: C.HIPDNN_TYPE_BACKEND_DESCRIPTOR, list: true, get: results,
	},
	C.HIPDNN_ATTR_ENGINEHEUR_MODE: {
		owner: heuristicKind, kind: C.HIPDNN_TYPE_HEUR_MODE,
		get: getting(func(d *descriptor) []uint32 { return []uint32{uint32(*d.number)} }),
		set: func(d *descriptor, from elements) error {
			mode := view[uint32](from)[0]
			if mode > C.HIPDNN_HEUR_MODE_B {
				return fail(C.HIPDNN_STATUS_NOT_SUPPORTED, "%d is no mode of the heuristic", mode)
			}
			d.number = new(int64(mode))
			return nil
		},
	},

	C.HIPDNN_ATTR_ENGINE_OPERATION_GRAPH: parent(engineKind),
	C.HIPDNN_ATTR_ENGINE_GLOBAL_INDEX: {
		owner: engineKind, kind: C.HIPDNN_TYPE_INT64,
		get: getting(func(d *descriptor) []int64 { return []int64{*d.number} }),
		set: func(d *descriptor, from elements) error { d.number = new(view[int64](from)[0]); return nil },
	},
	C.HIPDNN_ATTR_KNOB_INFO_SERIALIZED_VALUE: {
		owner: engineKind, kind: C.HIPDNN_TYPE_FLATBUFFER_DATA_STRUCT_EXT, list: true,
		get: getting(func(d *descriptor) []C.hipdnnBackendFlatbufferData_t {
			for _, k := range d.knobs[len(d.texts):] {
				d.keep(wire.Knob(k))
			}
			return d.texts
		}),
	},

	C.HIPDNN_ATTR_ENGINECFG_ENGINE:         parent(configKind),
	C.HIPDNN_ATTR_ENGINECFG_WORKSPACE_SIZE: workspace(configKind),
	C.HIPDNN_ATTR_KNOB_CHOICE_SERIALIZED_VALUE: {
		owner: configKind, kind: C.HIPDNN_TYPE_FLATBUFFER_DATA_STRUCT_EXT, list: true, set: choices,
	},

	C.HIPDNN_ATTR_EXECUTION_PLAN_HANDLE:         handleOf(planKind),
	C.HIPDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG:  parent(planKind),
	C.HIPDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE: workspace(planKind),
	C.HIPDNN_ATTR_EXECUTION_PLAN_IS_OVERRIDE_SHAPE_ENABLED_EXT: {
		owner: planKind, kind: C.HIPDNN_TYPE_BOOLEAN, get: overridesShapes,
	},

	C.HIPDNN_ATTR_VARIANT_PACK_UNIQUE_IDS: packList(C.HIPDNN_TYPE_INT64,
		func(p *pack) *[]int64 { return &p.uids }),
	C.HIPDNN_ATTR_VARIANT_PACK_DATA_POINTERS: packList(C.HIPDNN_TYPE_VOID_PTR,
		func(p *pack) *[]uintptr { return &p.addresses }),
	C.HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_UNIQUE_IDS_EXT: packList(C.HIPDNN_TYPE_INT64,
		func(p *pack) *[]int64 { return &p.overriddenUIDs }),
	C.HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_SHAPES_EXT: packList(C.HIPDNN_TYPE_INT64,
		func(p *pack) *[]int { return &p.dims }),
	C.HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_STRIDES_EXT: packList(C.HIPDNN_TYPE_INT64,
		func(p *pack) *[]int { return &p.strides }),
	C.HIPDNN_ATTR_VARIANT_PACK_OVERRIDE_LENGTHS_EXT: packList(C.HIPDNN_TYPE_INT64,
		func(p *pack) *[]int { return &p.ranks }),
	C.HIPDNN_ATTR_VARIANT_PACK_WORKSPACE: {
		owner: packKind, kind: C.HIPDNN_TYPE_VOID_PTR,
		get: getting(func(d *descriptor) []uintptr { return []uintptr{d.pack.scratch} }),
		set: func(d *descriptor, from elements) error { d.pack.scratch = view[uintptr](from)[0]; return nil },
	},
}

// results gives each of the caller's configurations an engine, and leaves it open for knobs.
func results(d *descriptor, to elements) (int, error) {
	for i, number := range view[uintptr](to)[:min(to.count, len(d.engines))] {
		config, err := descriptors.Get(number)
		if err != nil {
			return 0, err
		} else if config.kind != configKind {
			return 0, badParam("result %d is no configuration", i)
		}
		chosen := &descriptor{kind: engineKind, parent: d.parent, number: new(d.engines[i].ID())}
		if err := chosen.finalize(); err != nil {
			return 0, err
		}
		chosen.finalized.Store(true)
		config.mu.Lock()
		if err = config.open(); err == nil {
			config.parent = chosen
		}
		config.mu.Unlock()
		if err != nil {
			return 0, err
		}
	}
	return len(d.engines), nil
}

func choices(d *descriptor, from elements) error {
	given := knob.Settings{}
	for _, data := range view[C.hipdnnBackendFlatbufferData_t](from) {
		if data.ptr == nil || data.size > math.MaxInt32 {
			return cabi.Null("a knob's setting")
		}
		if err := wire.ReadSetting(unsafe.Slice((*byte)(data.ptr), data.size), given); err != nil {
			return err
		}
	}
	return d.choose(given)
}

// choose checks settings at once if the engine is known, and otherwise leaves that to finalizing.
func (d *descriptor) choose(given knob.Settings) error {
	if d.parent != nil {
		if _, err := given.Resolve(d.parent.knobs); err != nil {
			return err
		}
	}
	maps.Copy(d.settings, given)
	return nil
}

func (d *descriptor) open() error {
	if d.finalized.Load() {
		return fail(C.HIPDNN_STATUS_NOT_INITIALIZED, "the %s is finalized, and cannot change", kindName(d.kind))
	}
	return nil
}

func (d *descriptor) find(
	name C.hipdnnBackendAttributeName_t, kind C.hipdnnBackendAttributeType_t, e elements, setting bool,
) (attribute, error) {
	const most = 1 << 24
	a := d.attribute(name)
	switch {
	case a.owner != d.kind || setting && a.set == nil || !setting && a.get == nil:
		verb := "get"
		if setting {
			verb = "set"
		}
		return a, fail(C.HIPDNN_STATUS_NOT_SUPPORTED, "the %s has no attribute %d to %s", kindName(d.kind), name, verb)
	case a.kind != kind:
		return a, badParam("attribute %d has type %d, not %d", name, a.kind, kind)
	case e.count < 0 || e.count > most || setting && e.count == 0 || !a.list && e.count > 1:
		return a, badParam("attribute %d cannot have %d elements", name, e.count)
	case e.first == nil && e.count > 0:
		return a, cabi.Null("the elements")
	}
	return a, nil
}

//export hipdnnBackendSetAttribute
func hipdnnBackendSetAttribute(
	given C.hipdnnBackendDescriptor_t, name C.hipdnnBackendAttributeName_t, kind C.hipdnnBackendAttributeType_t,
	count C.int64_t, first C.const_pointer,
) status {
	return withDescriptor("hipdnnBackendSetAttribute", given, func(d *descriptor) error {
		from := elements{unsafe.Pointer(first), int(count)}
		a, err := d.find(name, kind, from, true)
		if err = cmp.Or(d.open(), err); err != nil {
			return err
		}
		return a.set(d, from)
	}, uintptr(name), uintptr(kind), uintptr(count))
}

//export hipdnnBackendGetAttribute
func hipdnnBackendGetAttribute(
	given C.hipdnnBackendDescriptor_t, name C.hipdnnBackendAttributeName_t, kind C.hipdnnBackendAttributeType_t,
	room C.int64_t, count *C.int64_t, first unsafe.Pointer,
) status {
	return withDescriptor("hipdnnBackendGetAttribute", given, func(d *descriptor) error {
		to := elements{first, int(room)}
		a, err := d.find(name, kind, to, false)
		switch {
		case !d.finalized.Load():
			return fail(C.HIPDNN_STATUS_NOT_INITIALIZED, "the %s is not finalized", kindName(d.kind))
		case err != nil:
			return err
		case room == 0 && count == nil:
			return cabi.Null("the count")
		}
		all, err := a.get(d, to)
		if room > 0 {
			all = min(all, to.count)
		}
		if count != nil {
			*count = C.int64_t(all)
		}
		return err
	}, uintptr(name), uintptr(kind), uintptr(room))
}

//export hipdnnSetKnob_go
func hipdnnSetKnob_go(given C.hipdnnBackendDescriptor_t, id, value C.const_text) status {
	return withDescriptor("hipdnnSetKnob_go", given, func(d *descriptor) error {
		switch err := d.open(); {
		case id == nil || value == nil:
			return cabi.Null("the knob or its value")
		case d.kind != configKind:
			return badParam("knobs belong to a configuration, not to a descriptor of the kind %q", kindName(d.kind))
		case err != nil:
			return err
		}
		return d.choose(knob.Settings{C.GoString(id): C.GoString(value)})
	})
}
