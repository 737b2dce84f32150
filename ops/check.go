package ops

import (
	"fmt"
	"slices"

	"hipdnn/internal/base/limit"
	"hipdnn/internal/base/num"
	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

// exceeds reports whether a product of positive factors is more than most.
func exceeds(most int, factors ...int) bool {
	for _, f := range factors {
		most /= max(dim.Most(f), 1)
		if most == 0 {
			return true
		}
	}
	return false
}

func checkWork(factors ...index.Dim) error {
	if exceeds(limit.Work, index.Mosts(factors)...) {
		return fmt.Errorf("%w: the node needs more than 2^56 multiplications", ErrUnsupported)
	}
	return nil
}

// mayBeEmpty reports whether the tensor's graph allows a dim that is always 0.
func (t *Tensor) mayBeEmpty() bool { return t.graph != nil && t.graph.mayBeEmpty }

// at returns the tensor with each dim and stride passed through a function.
func (t *Tensor) at(value func([]index.Dim) []int) *Tensor {
	c := *t
	c.Dims, c.Strides = value(t.shape()), value(dim.Exprs(t.Strides))
	return &c
}

func (t *Tensor) checkDims() error {
	switch {
	case len(t.Dims) == 0 || slices.Min(t.Dims) < 1-num.Bit(t.mayBeEmpty()):
		return fmt.Errorf("%w: it needs dims, each at least 1", ErrInvalid)
	case slices.ContainsFunc(t.shape(), func(d index.Dim) bool { return !d.IsNonNegative() }):
		return fmt.Errorf("%w: one of its dims, %v, may be negative; raise the ranges' starts", ErrShape, t.shape())
	case slices.ContainsFunc(t.Dims, func(n int) bool { return n > limit.Span && !dim.IsSymbolic(n) }) &&
		t.graph != nil && len(t.graph.Dims) > 0:
		return fmt.Errorf("%w: a dim is beyond 2^40; compute with run-time sizes only through package dim",
			ErrUnsupported)
	case len(t.Dims) > limit.Rank || exceeds(limit.Span, t.Dims...):
		return fmt.Errorf("%w: a tensor may have at most %d dims and 2^40 elements", ErrUnsupported, limit.Rank)
	}
	return nil
}

// checkGiven checks the dims of a result that cannot be inferred.
func (t *Tensor) checkGiven() error {
	if err := t.checkDims(); err != nil {
		return fmt.Errorf("the result's dims do not follow from the inputs: %w", err)
	}
	return nil
}

func (t *Tensor) check() error {
	switch err := t.checkDims(); {
	case err != nil:
		return err
	case t.Type == 0:
		return fmt.Errorf("%w: it has no data type, and the graph has no default", ErrInvalid)
	case !t.Type.Valid():
		return fmt.Errorf("%w: its data type is %v", ErrUnsupported, t.Type)
	case len(t.Strides) != len(t.Dims):
		return fmt.Errorf("%w: it has %d dims but %d strides", ErrInvalid, len(t.Dims), len(t.Strides))
	case t.Alignment != 0 && !num.IsPow2(t.Alignment):
		return fmt.Errorf("%w: its alignment, %d, must be a power of two", ErrInvalid, t.Alignment)
	}
	for axis, n := range t.Dims {
		switch stride := t.Strides[axis]; {
		case n == 1 || stride == 0:
		case !dim.Expr(stride).IsNonNegative():
			return fmt.Errorf("%w: its strides %v must not be negative", ErrInvalid, dim.Exprs(t.Strides))
		case exceeds(limit.Span, stride, dim.Most(n)-1):
			return fmt.Errorf("%w: its strides %v span more than 2^40 elements", ErrUnsupported, dim.Exprs(t.Strides))
		}
	}
	return nil
}

func (t *Tensor) checkOutput() error {
	switch err := t.check(); {
	case err != nil:
		return err
	case t.fixed() || t.ByValue:
		return fmt.Errorf("%w: a node cannot write a constant, or a scalar that is passed by value", ErrInvalid)
	case !t.Virtual && t.overlapsAtSomeSize():
		return fmt.Errorf("%w: its strides %v overlap, so two results would share an address; use strides such as %v",
			ErrInvalid, dim.Exprs(t.Strides), index.Packed(t.shape()))
	case !t.Virtual && t.Type.Bits() < 8:
		return t.checkPacking()
	}
	return nil
}

func (t *Tensor) overlapsAtSomeSize() bool {
	switch {
	case t.IsStatic():
		return t.oneBatchIfRagged().Overlaps()
	case t.graph.declared != nil: // whose strides are checked at each call
		return false
	}
	return t.at(index.Mosts).overlapsAtSomeSize() || t.at(index.Typicals).overlapsAtSomeSize()
}

// oneBatchIfRagged leaves out what only the offsets decide.
func (t *Tensor) oneBatchIfRagged() *Tensor {
	if t.Ragged == nil || len(t.Dims) < 3 || t.Strides[2] < 1 {
		return t
	}
	one := &Tensor{Desc: t.Desc}
	one.Dims = slices.Clone(t.Dims)
	one.Dims[0], one.Dims[2] = 1, min(t.Dims[2], max(t.PackedRows(), 2))
	return one
}
