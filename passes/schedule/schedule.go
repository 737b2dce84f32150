// Package schedule turns each fused function into a kernel, and tells the passes before fusion what those kernels will
// need. The kernel families themselves, with their heuristics, are in internal/backend/kernels.
package schedule

import (
	"fmt"
	"strings"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/kernels/attention"
	"hipdnn/internal/backend/kernels/deltarule"
	"hipdnn/internal/backend/kernels/gemm"
	"hipdnn/internal/backend/kernels/pointwise"
	"hipdnn/internal/backend/kernels/reduce"
	"hipdnn/internal/backend/kernels/sorting"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/ident"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/target"
)

// Kernels returns a kernel for each function of a fused module.
func Kernels(m *ir.Module, chip *target.Chip) []*kernel.Kernel {
	kernels := make([]*kernel.Kernel, len(m.Funcs))
	for i, f := range m.Funcs {
		b := tile.New(chip, fmt.Sprintf("%s_kernel%d", ident.Stem(f.Name, "graph"), i))
		b.Backwards = f.Backwards
		if subkernels := f.Subkernels(); len(subkernels) > 1 {
			emitSideBySide(b, subkernels)
		} else {
			emitFamily(newGenerator(b, f))
		}
		if len(f.Symbols()) > 0 {
			b.Kernel.FindSizes()
		}
		kernels[i] = b.Kernel
	}
	return kernels
}

// AsSubkernel returns a function's kernel as it would be scheduled beside others.
func AsSubkernel(f *ir.Func, chip *target.Chip) *kernel.Kernel {
	b := tile.New(chip, "subkernel")
	emitFamily(newSubkernel(b, f))
	return b.Kernel
}

func newSubkernel(b *tile.Builder, f *ir.Func) *emit.Generator {
	g := newGenerator(b, f)
	g.FixedThreads = b.Chip.MaxThreads
	return g
}

// Shares returns the compute units of each of some functions that run side by side, or nil unless all are persistent
// GEMMs.
func Shares(subkernels []*ir.Func, chip *target.Chip) []int {
	var generators []*emit.Generator
	for _, f := range subkernels {
		g := newSubkernel(tile.New(chip, "subkernel"), f)
		if chip.WarpGroupWaves == 0 || len(g.Anchors) == 0 || g.Anchors[0].Op != ir.OpContract {
			return nil
		}
		generators = append(generators, g)
	}
	return gemm.ShareComputeUnits(generators)
}

func emitSideBySide(b *tile.Builder, subkernels []*ir.Func) {
	var summaries []string
	chip, shares := b.Chip, Shares(subkernels, b.Chip)
	b.SideBySide(len(subkernels), func(i int) {
		if shares != nil {
			b.Chip = new(*chip)
			b.Chip.ComputeUnits = shares[i]
		}
		g := newSubkernel(b, subkernels[i])
		g.HasShare = shares != nil
		emitFamily(g)
		summaries = append(summaries, b.Kernel.Summary)
	})
	b.Kernel.Summary = fmt.Sprintf("%d subkernels side by side. %s", len(subkernels), strings.Join(summaries, " "))
}

// emitFamily lets a function's first anchor choose its family.
func emitFamily(g *emit.Generator) {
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
}
