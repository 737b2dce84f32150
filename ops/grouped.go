package ops

import (
	"cmp"
	"fmt"
	"slices"

	"hipdnn/tensor/dim"
	"hipdnn/tensor/index"
)

const mostGroups = 1 << 16

func checkGroups(offsets *Tensor, matrices ...*Tensor) error {
	for _, t := range matrices {
		if len(t.Dims) != 3 || t.shape()[0] != index.One {
			return fmt.Errorf("%w: %v must have dims [1, rows, columns]", ErrShape, t)
		}
	}
	if err := needStatic("the number of groups", offsets.count()); err != nil {
		return err
	}
	if offsets.Elements() > mostGroups || matrices[0].shape()[1].Most() > maxIndexed/2 {
		return fmt.Errorf("%w: there may be at most 2^16 groups and 2^29 rows", ErrUnsupported)
	}
	return cmp.Or(checkIndices(offsets), fit(index.Dims(offsets.Elements(), 1, 1), offsets))
}

// Groups returns how many there are. If that is one less than the offsets, the last offset is where the last group
// ends.
func (m *GroupedMatMulOp) Groups() int {
	offsets := m.Offsets.Elements()
	if offsets%m.Weight.Dims[0] == 0 {
		return offsets
	}
	return offsets - 1
}

func (m *GroupedMatMulOp) infer() error {
	switch err := cmp.Or(checkGroups(m.Offsets, m.Token), checkIndices(m.TokenIndex, m.TokenKs)); {
	case err != nil:
		return err
	case len(m.Weight.Dims) != 3 || m.Weight.shape()[1] != m.Token.shape()[2]:
		return fmt.Errorf("%w: the weights must have dims [experts, %v, columns]", ErrShape, m.Token.shape()[2])
	case !m.Weight.IsStatic():
		return needStatic("the weights", dim.Exprs(slices.Concat(m.Weight.Dims, m.Weight.Strides))...)
	case m.Groups() == 0 || m.Groups()%m.Weight.Dims[0] != 0:
		return fmt.Errorf("%w: the %d experts must divide the %d offsets, or all but the last",
			ErrShape, m.Weight.Dims[0], m.Offsets.Elements())
	case m.Mode.String() == "":
		return fmt.Errorf("%w: there is no routing mode %d", ErrInvalid, m.Mode)
	case m.Mode != RouteNone && m.TokenIndex == nil:
		return fmt.Errorf("%w: mode %v needs token_index", ErrInvalid, m.Mode)
	case m.Mode == RouteScatter && (m.TokenKs == nil || m.TopK < 1 || int(m.TopK) > m.Weight.Dims[0]):
		return fmt.Errorf("%w: mode scatter needs token_ks, and top_k from 1 to the %d experts, not %d",
			ErrInvalid, m.Weight.Dims[0], m.TopK)
	}
	rows, routes := m.Token.shape()[1], []*Tensor{m.TokenIndex, m.TokenKs}[:m.Mode]
	if m.Mode == RouteGather {
		rows = m.TokenIndex.count()
	}
	return cmp.Or(
		fit([]index.Dim{index.One, rows, index.One},
			routes...), m.Output.setDims([]index.Dim{index.One, rows, m.Weight.shape()[2]}),
		checkGroups(m.Offsets, m.Output), checkWork(rows, m.Weight.shape()[1], m.Weight.shape()[2]),
	)
}

func (m *GroupedMatMulBackwardOp) infer() error {
	if err := checkGroups(m.Offsets, m.Token, m.DOutput); err != nil {
		return err
	}
	rows, dims := m.Token.shape()[1],
		[]index.Dim{index.Const(m.Offsets.Elements()), m.Token.shape()[2], m.DOutput.shape()[2]}
	if given := m.DWeight.shape(); len(given) > 0 && given[0] == dims[0].Plus(-1) &&
		given[0] != index.Zero { // the last offset is an end
		dims[0] = given[0]
	}
	return cmp.Or(m.DOutput.setDims([]index.Dim{index.One, rows, dims[2]}), m.DWeight.setDims(dims),
		checkWork(rows, dims[0], dims[1], dims[2]))
}
