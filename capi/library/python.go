package main

// These entry points serve the Python package, which ships with its own copy of the library. No header has them.

/*
#include <stdlib.h>
#include <hipdnn_go/backend.h>
typedef const char* const_text;
typedef const uint8_t const_byte;
typedef const int64_t const_int64;
*/
import "C"

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"unsafe"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/engine"
	"hipdnn/format/graphjson"
	"hipdnn/format/onnx"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/base/atomicfile"
	"hipdnn/internal/base/ident"
	"hipdnn/internal/base/num"
	"hipdnn/internal/graph/aten"
	"hipdnn/internal/graph/backward"
	"hipdnn/internal/toolchain/rtc"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

func parse[T any](text C.const_text) (value T, err error) {
	if err := json.Unmarshal([]byte(C.GoString(text)), &value); err != nil {
		return value, fmt.Errorf("%w: %w", ops.ErrInvalid, err)
	}
	return value, nil
}

// hipdnnIsolateCompilers_go takes the command that starts a worker, as a JSON list. In a worker it does not return.
//
//export hipdnnIsolateCompilers_go
func hipdnnIsolateCompilers_go(command C.const_text) status {
	return guard("hipdnnIsolateCompilers_go", func() error {
		words, err := parse[[]string](command)
		if err == nil {
			rtc.IsolateIn(words...)
		}
		return err
	})
}

// hipdnnSurveyAten_go gives JSON with the operators that we know, and why each refused node of a source is. The caller
// frees it.
//
//export hipdnnSurveyAten_go
func hipdnnSurveyAten_go(text C.const_text, to **C.char) status {
	return guard("hipdnnSurveyAten_go", func() error {
		source, err := parse[aten.Source](text)
		if err != nil {
			return err
		}
		survey, err := json.Marshal(map[string]any{"operators": aten.Operators(), "refusals": source.Refusals()})
		*to = C.CString(string(survey))
		return err
	})
}

//export hipdnnReadAten_go
func hipdnnReadAten_go(to *C.hipdnnBackendDescriptor_t, text C.const_text) status {
	return guard("hipdnnReadAten_go", func() error {
		source, err := parse[aten.Source](text)
		if err != nil {
			return err
		}
		g, err := source.Graph()
		if err == nil {
			cabi.Add(descriptors, &descriptor{kind: graphKind, graph: g}, to)
		}
		return err
	})
}

// hipdnnSaveGraph_go writes a graph into a folder as JSON, under a name that follows from its content.
//
//export hipdnnSaveGraph_go
func hipdnnSaveGraph_go(graph C.hipdnnBackendDescriptor_t, folder C.const_text) status {
	return withDescriptor("hipdnnSaveGraph_go", graph, func(d *descriptor) error {
		const hashBytes = 6
		text, err := graphjson.Marshal(d.graph)
		if err := errors.Join(err, os.MkdirAll(C.GoString(folder), 0o777)); err != nil {
			return err
		}
		sum := sha256.Sum256(text)
		name := fmt.Sprintf("%s_%x.json", ident.Stem(d.graph.Name, "graph"), sum[:hashBytes])
		return atomicfile.Write(filepath.Join(C.GoString(folder), name), text, 0o666)
	})
}

// modelOptions is the JSON form of [onnx.Options], with the model's path unless it comes as bytes.
type modelOptions struct {
	Path      string
	Dims      map[string]int
	Ranges    []ops.Dim
	Precision string
}

var precisions = map[string]tensor.Type{"float": tensor.F32, "half": tensor.F16, "bfloat16": tensor.BF16}

//export hipdnnIsModel_go
func hipdnnIsModel_go(head *C.const_byte, size C.size_t) C.int {
	return C.int(num.Bit(onnx.Is(copied(head, size))))
}

//export hipdnnReadModel_go
func hipdnnReadModel_go(to *C.hipdnnBackendDescriptor_t, data *C.const_byte, size C.size_t, text C.const_text) status {
	return guard("hipdnnReadModel_go", func() error {
		o, err := parse[modelOptions](text)
		if err != nil {
			return err
		} else if precisions[o.Precision] == 0 {
			return badParam("the precision %q; choose float, half or bfloat16", o.Precision)
		}
		var model *onnx.Model
		if o.Path != "" {
			model, err = onnx.Open(o.Path)
		} else {
			model, err = onnx.Unmarshal(copied(data, size))
		}
		if err != nil {
			return err
		}
		g, err := model.Graph(onnx.Options{Dims: o.Dims, Ranges: o.Ranges, Precision: precisions[o.Precision]})
		if err != nil {
			return errors.Join(err, model.Close())
		}
		d := &descriptor{kind: graphKind, graph: g}
		goruntime.AddCleanup(d, func(m *onnx.Model) { _ = m.Close() }, model) // there is nobody left to tell
		cabi.Add(descriptors, d, to)
		return nil
	})
}

func copied(data *C.const_byte, size C.size_t) []byte {
	return bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(data)), size))
}

// hipdnnLoadPlans_go gives a finalized graph and plan, side by side, for each size that a plan file holds. The count is
// that of the room for such pairs, and then that of the pairs.
//
//export hipdnnLoadPlans_go
func hipdnnLoadPlans_go(
	h C.hipdnnHandle_t, data *C.const_byte, size C.size_t, to *C.hipdnnBackendDescriptor_t, count *C.size_t,
) status {
	return withHandle("hipdnnLoadPlans_go", h, func(h *handle) error {
		device, err := h.Device()
		if err != nil {
			return err
		}
		all, err := engine.LoadPlans(copied(data, size), device)
		if err != nil {
			return err
		} else if len(all) > int(*count) {
			return errors.Join(badParam("the file holds %d sizes", len(all)), all[0].Plan.Close())
		}
		pairs := unsafe.Slice(to, 2*len(all))
		for i, s := range all {
			p := storedPlan(s, h, device)
			cabi.Add(descriptors, p.parent, &pairs[2*i])
			cabi.Add(descriptors, p, &pairs[2*i+1])
		}
		*count = C.size_t(len(all))
		return nil
	})
}

// hipdnnDifferentiate_go takes a JSON list of a graph's inputs, and gives the graph of their gradients.
//
//export hipdnnDifferentiate_go
func hipdnnDifferentiate_go(to *C.hipdnnBackendDescriptor_t, of C.hipdnnBackendDescriptor_t, text C.const_text) status {
	return guard("hipdnnDifferentiate_go", func() error {
		forward, err := ready(cabi.Number(of), graphKind)
		inputs, malformed := parse[[]string](text)
		if err != nil || malformed != nil {
			return errors.Join(err, malformed)
		}
		g, err := backward.Of(forward.graph, inputs)
		if err == nil {
			cabi.Add(descriptors, &descriptor{kind: graphKind, graph: g}, to)
		}
		return err
	})
}

// hipdnnCheckIndices_go waits for a call of a plan, and fails if that has met an index out of range.
//
//export hipdnnCheckIndices_go
func hipdnnCheckIndices_go(
	plan C.hipdnnBackendDescriptor_t, stream C.hipStream_t, workspace unsafe.Pointer, sizes *C.const_int64,
	sizeCount C.uint32_t,
) status {
	return guard("hipdnnCheckIndices_go", func() error {
		p, err := ready(cabi.Number(plan), planKind)
		if err != nil {
			return err
		}
		address := uintptr(workspace)
		p.mu.Lock()
		if address == 0 && p.lent != nil {
			address = p.lent.Address
		}
		p.mu.Unlock()
		return engine.CheckIndices(p.plan, runtime.Stream(cabi.Number(stream)), ints(sizes, sizeCount), address)
	})
}
