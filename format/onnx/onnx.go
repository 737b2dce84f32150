// Package onnx turns ONNX models into graphs.
//
// Each symbolic dimension gets a value, or a range within which it is given at run time. Whatever follows from
// constants and shapes is computed here, and the graph is rewritten for inference. Every error wraps one of those of
// package ops, or else [ErrBug].
package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/mapped"
	"hipdnn/internal/graph/compose"
	"hipdnn/internal/graph/optimize"
	"hipdnn/ops"
	"hipdnn/tensor"
)

// Model is a file that has been read. Its methods may be called from several goroutines.
type Model struct {
	name      string
	folder    folder
	opset     int
	graph     *graphProto
	functions map[string]*graphProto
	weights   optimize.Pool
}

// Options bind what a model leaves open.
type Options struct {
	// Dims gives the symbolic dimensions. One without a name is called after its input and axis, as in x.0.
	// One whose name is arithmetic on others, such as "past + seq", follows from those.
	Dims map[string]int
	// Ranges leaves some to run time instead. The graph calls each by its [DimName].
	Ranges []ops.Dim
	// Precision, F16 or BF16, is the type of a float model's large weights and of what it computes from them.
	// Inputs, outputs, sums and statistics keep theirs.
	Precision tensor.Type
	// Inputs are examples. They give the dimensions that Dims lacks, and one that decides a shape becomes a constant.
	// An input that has a default stays an input only if it has an example here.
	Inputs map[string]*tensor.Array

	guessesRanges bool // see [Model.Widen]
}

// Is reports whether data starts as a model does, with its version.
func Is(data []byte) bool {
	return len(data) > 2 && data[0] == 8 && data[1] > 0 && data[1] < 128 && data[2] != 0
}

// Open reads a model. Its weights are mapped, so its files must not be changed in place while its graphs are in use.
func Open(path string) (*Model, error) {
	files := &mapped.Files{}
	data, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	m, err := Unmarshal(data)
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	m.name, m.folder = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), folder{filepath.Dir(path), files}
	return m, nil
}

// folder is where a model's external data lies, and what is mapped of it.
type folder struct {
	path  string // empty for a model that did not come from a file
	files *mapped.Files
}

// Close unmaps the model's files. Its graphs hold those bytes, so nothing may be using the model or them, then or
// later. A program that has been compiled still runs, but cannot be verified.
func (m *Model) Close() error {
	m.graph = nil
	if m.folder.files == nil {
		return nil
	}
	return m.folder.files.Close()
}

// Unmarshal reads a model that has no external data. The result shares data's memory.
func Unmarshal(data []byte) (m *Model, err error) {
	if err := limit.File(len(data)); err != nil {
		return nil, fmt.Errorf("%w: %w; save its weights as external data", ops.ErrUnsupported, err)
	}
	defer compose.Catch(&err, nil)
	return readModel(data), nil
}

// Graph returns the model as a finalized graph. Graphs of one model share their weights.
func (m *Model) Graph(o Options) (g *ops.Graph, err error) {
	if o.Precision != 0 && o.Precision != tensor.F32 && !o.Precision.IsHalf() {
		return nil, fmt.Errorf("%w: the precision %v; choose f16 or bf16", ops.ErrUnsupported, o.Precision)
	}
	if m.graph == nil {
		return nil, errNoModel
	}
	defer compose.Catch(&err, nil)
	if g, err = m.convert(o); err != nil {
		return nil, cmp.Or(m.unsupported(), err)
	}
	defer mapped.Trim()
	o.Dims, o.Inputs, o.Ranges = maps.Clone(o.Dims), maps.Clone(o.Inputs), slices.Clone(o.Ranges)
	g.AsWritten = func() (*ops.Graph, error) {
		plain, err := m.convert(o)
		if err != nil {
			return nil, err
		}
		return optimize.Prune(plain)
	}
	return optimize.Run(g, o.Precision, &m.weights)
}

var errNoModel = fmt.Errorf("%w: get a model from Open or Unmarshal, and use it before Close", ops.ErrInvalid)

// ErrBug is the error for a fault of this package, which no model should be able to cause.
var ErrBug = compose.ErrBug
