package kernel

import (
	"slices"

	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Size is a parameter that the host computes from the run-time sizes.
type Size struct {
	Dim index.Dim
	// Divider says that it is not the dim's value, but the constants that turn a division by it into a multiplication:
	// see [plan.OpDivider].
	Divider bool
}

// Param returns the parameter as printers declare it.
func (s Size) Param() *Memory {
	if s.Divider {
		return &Memory{Name: s.Dim.DividerParameter(), Space: Argument, Type: tensor.I64, Len: 1}
	}
	return &Memory{Name: s.Dim.Parameter(), Space: Argument, Type: tensor.I32, Len: 1}
}

// Signature returns all the kernel's parameters, in order.
func (k *Kernel) Signature() []*Memory {
	all := slices.Clip(k.Params)
	for _, s := range k.Sizes {
		all = append(all, s.Param())
	}
	return all
}

// FindSizes sets Sizes to those that the body's indices use.
func (k *Kernel) FindSizes() {
	note := func(part index.Expr) {
		size := Size{Dim: part}
		if part.UsesDivider() {
			_, size.Dim = part.Operands()
			size.Divider = true
		}
		if (size.Divider || part.Kind() == index.KindSymbol) && !slices.Contains(k.Sizes, size) {
			k.Sizes = append(k.Sizes, size)
		}
	}
	inspect(k.Body, func(e index.Expr) { e.Walk(note) }, func(*Memory) {})
}
