package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
)

// Check returns an error unless the plan's parts fit together. It cannot vouch for the code.
func (p *Plan) Check() error {
	if p == nil || slices.ContainsFunc(p.Modules(), func(code []byte) bool { return len(code) == 0 }) ||
		p.WorkspaceBytes < 0 {
		return errors.New("the plan holds no code, or asks for a negative workspace")
	}
	for i, t := range p.Tensors {
		if t.Replaces != "" && (!t.Output || !p.haveOneLayout(p.Replaced(i), i)) {
			return fmt.Errorf("tensor %q cannot replace %q", t.Name, t.Replaces)
		}
		if !validShape(&t.Desc) || !num.IsPow2(t.Alignment) || t.ByValue && (t.Output || t.Elements() != 1) {
			return fmt.Errorf("tensor %q has no valid shape", t.Name)
		}
		if t.Ragged != "" && !p.describesRows(&t) {
			return fmt.Errorf("tensor %q has no valid offsets", t.Name)
		}
	}
	for _, l := range p.Launches {
		validGrid := len(p.Dims) > 0 || l.Blocks >= 1 && l.Blocks <= math.MaxInt32
		validSize := validGrid && l.Threads >= 1 && l.SharedBytes >= 0 && max(l.Threads, l.SharedBytes) <= math.MaxInt32
		if !validSize || l.Module < 0 || l.Module > len(p.MoreCode) || slices.ContainsFunc(l.Args, p.lacks) {
			return fmt.Errorf("the launch of %q has no valid size, or an argument that is not in the plan", l.Kernel)
		}
	}
	return errors.Join(p.checkCopies(), p.checkPlaces(), p.checkFormulas())
}

// haveOneLayout reports whether two positions are those of tensors in memory that lie alike.
func (p *Plan) haveOneLayout(i, j int) bool {
	if min(i, j) < 0 {
		return false
	}
	a, b := &p.Tensors[i], &p.Tensors[j]
	return !a.ByValue && !b.ByValue && a.Ragged == "" && b.Ragged == "" &&
		a.Type == b.Type && slices.Equal(a.Dims, b.Dims) && slices.Equal(a.Strides, b.Strides)
}

func (p *Plan) checkCopies() error {
	for _, l := range p.Launches {
		if l.Copy && (len(l.Args) < 2 || !p.haveOneLayout(l.Args[0].Tensor, l.Args[1].Tensor)) {
			return fmt.Errorf("the launch of %q is called a copy, but does not take two like tensors", l.Kernel)
		}
	}
	return nil
}

// lacks reports whether an argument refers to something that is not in the plan.
func (p *Plan) lacks(a Arg) bool {
	const maxTensorMapRank = 5
	if m := a.TensorMap; m != nil {
		rank := len(m.Dims)
		if rank < 1 || rank > maxTensorMapRank || len(m.Strides) != rank || len(m.Box) != rank {
			return true
		}
		spatial := len(m.Steps)
		if spatial > 0 && spatial != rank-2 || len(m.Lower) != spatial || len(m.Upper) != spatial {
			return true
		}
	}
	if a.Rows && (a.Tensor < 0 || a.Tensor >= len(p.Tensors) || !p.Tensors[a.Tensor].Compact()) {
		return true
	}
	return a.Tensor < Divider || a.Tensor >= len(p.Tensors) || a.Offset < 0 ||
		a.Tensor == Constants && a.Offset >= len(p.Constants)
}

func validShape(d *tensor.Desc) bool {
	return d.Type.Valid() && len(d.Dims) > 0 && len(d.Strides) == len(d.Dims) &&
		slices.Min(d.Dims) >= 0 && slices.Min(d.Strides) >= 0 && (d.Bytes() >= 1 || slices.Contains(d.Dims, 0))
}

// checkPlaces requires that whatever is read back from the workspace lies within it.
func (p *Plan) checkPlaces() error {
	inWorkspace := func(offset, bytes int) bool { return offset >= 0 && bytes >= 0 && offset <= p.WorkspaceBytes-bytes }
	for _, c := range p.IndexChecks {
		if !inWorkspace(c.Offset, tensor.I64.Size()) {
			return fmt.Errorf("the check of node %q lies outside the workspace", c.Node)
		}
	}
	for _, t := range p.Taps {
		inOutput := t.Tensor >= 0 && t.Tensor < len(p.Tensors) && p.Tensors[t.Tensor].Output
		if !validShape(&t.Desc) || t.Launch < 0 || t.Launch >= len(p.Launches) ||
			!inOutput && (t.Tensor != Workspace || !inWorkspace(t.Offset, max(t.Bytes(), t.DenseBytes()))) {
			return fmt.Errorf("tensor %d of the graph is not where the plan says", t.UID)
		}
	}
	return nil
}

// describesRows reports whether a ragged tensor has rows, and inputs for its offsets and lengths.
func (p *Plan) describesRows(t *Tensor) bool {
	isInput := func(key string, counts ...int) bool {
		return slices.ContainsFunc(p.Tensors, func(o Tensor) bool {
			return o.Name == key && !o.Output && !o.ByValue && slices.Contains(counts, o.Elements())
		})
	}
	batches := t.Dims[0]
	return len(t.Dims) >= 3 && t.Strides[2] >= 1 && t.MostRows() > 0 && isInput(t.Ragged, batches+1) &&
		!slices.ContainsFunc(t.RaggedLengths, func(key string) bool { return !isInput(key, batches, batches+1) })
}

// Takes returns an error unless every input is there, with its type and dims, and with offsets within reason.
func (p *Plan) Takes(inputs map[string]*tensor.Array) error {
	if len(p.Dims) > 0 {
		sizes, err := p.SizesOf(inputs)
		if err != nil {
			return err
		}
		if p, err = p.At(sizes...); err != nil {
			return err
		}
	}
	if err := RefuseFixed(p.FixedInputs, inputs); err != nil {
		return err
	}
	for _, t := range p.Tensors {
		isOptional, isGiven := t.Default != nil || t.Partial, inputs[t.Name] != nil
		if t.Output && !t.Partial || isOptional && !isGiven {
			continue
		}
		if err := inputs[t.Name].Fits(&t.Desc); err != nil {
			return fmt.Errorf("input %q: %w", t.Name, err)
		}
	}
	for _, t := range p.Tensors {
		if err := t.Layout(inputs).Check(); err != nil {
			return fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	return nil
}

// RefuseFixed returns an error if one of some inputs is given, although its default has been compiled in.
func RefuseFixed(fixed []string, inputs map[string]*tensor.Array) error {
	for _, name := range fixed {
		if inputs[name] != nil {
			return fmt.Errorf(
				"input %q has a default, which is compiled in; to pass it, compile the model with an example of it "+
					"in --bind, or in Options.Inputs in Go", name)
		}
	}
	return nil
}
