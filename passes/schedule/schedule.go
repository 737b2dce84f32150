// Package schedule turns each fused function into a kernel, and tells the passes before fusion what those kernels will
// need. The kernel families themselves, with their heuristics, are in internal/backend/kernels.
package schedule

import (
	"fmt"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/kernels/attention"
	"hipdnn/internal/backend/kernels/deltarule"
	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/kernels/pointwise"
	"hipdnn/internal/backend/kernels/reduce"
	"hipdnn/internal/backend/kernels/sorting"
	"hipdnn/internal/base/ident"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/target"
)

// Kernels returns a kernel for each function of a fused module. A function's first anchor chooses its family.
func Kernels(m *ir.Module, chip *target.Chip) []*kernel.Kernel {
	kernels := make([]*kernel.Kernel, len(m.Funcs))
	for i, f := range m.Funcs {
		g := emit.NewGenerator(f, fmt.Sprintf("%s_kernel%d", ident.Stem(f.Name, "graph"), i), chip)
		var anchor ir.Op
		if len(g.Anchors) > 0 {
			anchor = g.Anchors[0].Op
		}
		switch anchor {
		case ir.OpContract:
			gemm.Emit(g)
		case ir.OpAttention, ir.OpScoreMatMul:
			attention.Emit(g)
		case ir.OpScoreSum:
			attention.EmitBiasGradient(g)
		case ir.OpReduce:
			reduce.Emit(g)
		case ir.OpInvert:
			pointwise.EmitInvert(g)
		case ir.OpDeltaRule:
			deltarule.Emit(g)
		case ir.OpChunkedDeltaRule:
			deltarule.EmitChunked(g)
		case ir.OpUnitLowerInverse:
			deltarule.EmitInverse(g)
		case ir.OpSort:
			sorting.EmitSort(g)
		case ir.OpMerge:
			sorting.EmitMerge(g)
		default:
			pointwise.Emit(g)
		}
		if len(f.Symbols()) > 0 {
			g.Kernel.FindSizes()
		}
		kernels[i] = g.Kernel
	}
	return kernels
}
