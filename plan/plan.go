// Package plan is what the compiler hands the runtime: code, and the launches that run a graph.
// A [File] stores the plans of one graph.
package plan

import (
	"slices"

	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Plan runs one graph on one architecture.
type Plan struct {
	Name string
	// Arch is a chip, such as gfx942, sm_90 or host, or an emulated one, such as host:gfx942.
	Arch           string
	Tensors        []Tensor
	WorkspaceBytes int
	Launches       []Launch
	Code           []byte   // a code object
	MoreCode       [][]byte // further ones, if the kernels are many
	Constants      []byte   // that the runtime keeps on the device
	Weights        []Weight
	IndexChecks    []IndexCheck
	Taps           []Tap
	FixedInputs    []string // of a model, whose defaults are compiled in
	// Graph is the plan's own, in a file that holds a model at several sizes. Otherwise it is nil, and [File.Graph]
	// holds.
	Graph []byte

	// Dims are the sizes that are given at run time. If there are any, WorkspaceBytes suffices for all their values,
	// the plan's other numbers are those at their upper ends, and [Plan.At] gives the rest.
	Dims  []dim.Range
	Steps []Step
	// Formulas holds a position among the values for each number that may depend on the Dims. plan.fbs has the order.
	Formulas []int

	// These say whether a kernel uses what the knob of that name allows, and so what verifying it must allow for.
	TF32, Atomics bool
	// These say likewise whether a product takes subnormal halves for zero, or rounds halves to bfloat16.
	FlushesHalves, RoundsHalves bool
	// RoundsStates says that a delta rule rounds its operands, and what it reads of its state, to 16 bits.
	RoundsStates bool
	// ShortensSums says that a product of 8-bit floats keeps only 14 bits within each run of 128 terms.
	ShortensSums bool
}

// Weight is a tensor that a file's graph lists as an input, but that lies among the plan's constants.
type Weight struct {
	UID    int64
	Offset int // in bytes
}

// IndexCheck is an int64 that a run leaves in the workspace: an index that lay outside an axis, or else the least
// int64.
type IndexCheck struct {
	Node   string
	Length int // of the axis
	Offset int // in bytes
	// IsStart says that the index is where an update starts. It cannot be negative, and Length counts those that fit.
	IsStart bool
}

// Tap says where a launch leaves a tensor of the graph, so that verifying can look at it. Running does not need that.
type Tap struct {
	tensor.Desc // with the graph's uid and dims, but the type and strides that it has there
	Launch      int
	Tensor      int // the position of an output, or Workspace
	Offset      int // in the workspace, in bytes
	// Exclusive says that every user of the tensor sees just these values.
	Exclusive bool
}

// Modules returns all the code objects.
func (p *Plan) Modules() [][]byte { return append([][]byte{p.Code}, p.MoreCode...) }

// WorkspaceAlignment is what the address of the workspace must be a multiple of.
const WorkspaceAlignment = 16

// Tensor is an input or output. Its name is its key, which is unique.
type Tensor struct {
	tensor.Desc
	Output  bool
	ByValue bool     // kernels take it in its type's [tensor.Type.Carrier], not through a pointer
	Default *float64 // of a scalar that is passed by value

	// Ragged is the key of the input that holds a ragged tensor's offsets, which count RaggedMultiplier elements.
	// RaggedLengths has the keys of those that hold its lengths, if any do.
	Ragged           string
	RaggedMultiplier int
	RaggedLengths    []string
	// Confined says that the kernels take a ragged tensor's buffer to have the size that its dims give, as those in
	// files before version 4 do. Otherwise it need hold only the rows that the offsets and the lengths address.
	Confined bool

	// Overwrites lists, by position, the inputs that an output may share its buffer with although one launch uses both.
	Overwrites []int
	// Replaces is the key of the input whose next value this output is, if any. The two may always share a buffer.
	Replaces string
	// Partial says that a run writes only some of an output's elements, and leaves the others as its buffer has them.
	Partial bool
}

// Position returns that of the tensor with a key among the inputs or among the outputs, or -1.
func (p *Plan) Position(key string, output bool) int {
	return slices.IndexFunc(p.Tensors, func(t Tensor) bool { return t.Name == key && t.Output == output })
}

// Replaced returns the position of the input that the tensor at a position replaces, or -1.
func (p *Plan) Replaced(position int) int {
	if key := p.Tensors[position].Replaces; key != "" {
		return p.Position(key, false)
	}
	return -1
}

// Layout returns how the tensor lies in its buffer, given the inputs.
func (t *Tensor) Layout(inputs map[string]*tensor.Array) tensor.Ragged {
	if t.Ragged == "" {
		return tensor.Ragged{Desc: &t.Desc}
	}
	r := tensor.Ragged{Desc: &t.Desc, Offsets: inputs[t.Ragged], Multiplier: t.RaggedMultiplier, Confined: t.Confined}
	for _, key := range t.RaggedLengths {
		r.Lengths = append(r.Lengths, inputs[key])
	}
	return r
}

// Compact reports whether the size of the tensor's buffer depends on the inputs.
func (t *Tensor) Compact() bool { return t.Ragged != "" && !t.Confined }

// FullBytes returns the size of a buffer that holds the tensor: for a ragged one, with every batch at its longest.
func (t *Tensor) FullBytes() int {
	if t.Compact() {
		return max(t.Bytes(), t.BytesOfRows(t.PackedRows()))
	}
	return t.Bytes()
}

// Launch is one call of a kernel, over a one-dimensional grid.
type Launch struct {
	Kernel          string
	Blocks, Threads int // among run-time sizes, a variant of a kernel has no blocks where another runs in its place
	SharedBytes     int // dynamic
	Args            []Arg
	Module          int // a position in [Plan.Modules]
	// Copy says that all it does is to copy its first argument, an input, to its second, an output of the same layout.
	// It is left out if they share a buffer.
	Copy bool
	// Dependent says that the kernel itself waits for the launch before it, so that it may be started earlier. That
	// never goes for the first launch of a run.
	Dependent bool

	// The size of the tensors that it reads and writes, and its arithmetic with a multiply-add as two.
	BytesMoved, FLOPs int
}

// These stand in [Arg] for what is no tensor of the graph.
const (
	Workspace = -1
	Constants = -2
	Size      = -3 // the kernel takes the Offset itself, as an int32
	Divider   = -4 // likewise, as an int64: see [OpDivider]
)

// Arg is a pointer or a scalar that a kernel takes.
type Arg struct {
	Tensor int // a position in Plan.Tensors, Workspace, Constants, Size or Divider
	Offset int // in bytes
	// TensorMap, if it is set, says that the kernel takes the pointer inside a tensor map.
	TensorMap *tensor.TMADescriptor
	// Rows says that the kernel takes no pointer, but how many rows of the ragged tensor its buffer holds, as an int32.
	Rows bool
}
