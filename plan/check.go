package plan

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hipdnn/internal/num"
	"hipdnn/tensor"
)

// Check returns an error unless the plan's parts fit together. It cannot vouch for the code.
func (p *Plan) Check() error {
	if p == nil || slices.ContainsFunc(p.Modules(), func(code []byte) bool { return len(code) == 0 }) || p.WorkspaceBytes < 0 {
		return errors.New("the plan holds no code, or asks for a negative workspace")
	}
	for _, t := range p.Tensors {
		if !t.Type.Valid() || len(t.Dims) == 0 || len(t.Strides) != len(t.Dims) || !num.IsPow2(t.Alignment) ||
			slices.Min(t.Dims) < 1 || slices.Min(t.Strides) < 0 || t.Bytes() < 1 || t.ByValue && (t.Output || t.Elements() != 1) {
			return fmt.Errorf("tensor %q has no valid shape", t.Name)
		}
		if t.Ragged != "" && (len(t.Dims) < 3 || t.RowCapacity() == 0 || !slices.ContainsFunc(p.Tensors, func(o Tensor) bool {
			return o.Name == t.Ragged && !o.Output && !o.ByValue && o.Elements() == t.Dims[0]+1
		})) {
			return fmt.Errorf("tensor %q has no valid offsets", t.Name)
		}
	}
	for _, l := range p.Launches {
		outside := func(a Arg) bool {
			if b := a.Boxes; b != nil && (len(b.Dims) < 1 || len(b.Dims) > 5 || len(b.Strides) != len(b.Dims) || len(b.Box) != len(b.Dims)) {
				return true
			}
			return a.Tensor < Constants || a.Tensor >= len(p.Tensors) || a.Offset < 0 || a.Tensor == Constants && a.Offset >= len(p.Constants)
		}
		if min(l.Blocks, l.Threads, l.SharedBytes+1) < 1 || max(l.Blocks, l.Threads, l.SharedBytes) > math.MaxInt32 ||
			l.Module < 0 || l.Module > len(p.MoreCode) || slices.ContainsFunc(l.Args, outside) {
			return fmt.Errorf("the launch of %q has no valid size, or an argument that is not in the plan", l.Kernel)
		}
	}
	return nil
}

// Takes returns an error unless every input is there, with its type and dims.
func (p *Plan) Takes(inputs map[string]*tensor.Array) error {
	for _, t := range p.Tensors {
		if err := inputs[t.Name].Fits(&t.Desc); err != nil && !t.Output && (t.Default == nil || inputs[t.Name] != nil) {
			return fmt.Errorf("input %q: %w", t.Name, err)
		}
	}
	return nil
}
