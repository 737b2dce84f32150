package gemm

import (
	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
)

// This file serves GEMMs of MXFP8 and MXFP4 operands with a block-scaled matrix instruction. Such an operand's prologue
// multiplies each element by its block's power of two. The instruction does that itself, so the elements and the scales
// travel as they are, as two matrices of bytes.

// mxLoads are the two loads behind an MX operand.
type mxLoads struct{ elements, scales *emit.Term }

// skipExact returns the term behind those that change no MX value: views that pad with zeros, and conversions to types
// with a float's range.
func skipExact(t *emit.Term) *emit.Term {
	for {
		n := t.Node
		movesOnly := n.Op == ir.OpView && n.Value == 0 && !n.HasTables()
		converts := n.Op == ir.OpCast && (n.Type == tensor.BF16 || n.Type == tensor.F32) || n.Op == ir.OpMayRound
		if !movesOnly && !converts {
			return t
		}
		t = t.Args[0]
	}
}

// findMXLoads returns the loads of a term that is a tensor in memory times another of E8M0 scales, and whether it is.
func findMXLoads(t *emit.Term) (mxLoads, bool) {
	product := skipExact(t)
	if product.Node.Op != ir.OpMul {
		return mxLoads{}, false
	}
	loads := mxLoads{elements: skipExact(product.Args[0]), scales: skipExact(product.Args[1])}
	inMemory := loads.elements.PlainLoad() == loads.elements && loads.scales.PlainLoad() == loads.scales
	return loads, inMemory && loads.scales.Node.Type == tensor.F8E8M0
}

// probeMX is [findMXLoads] for one side of a contraction. It also requires that each block of K has one scale, and that
// 4-bit elements share their bytes with their neighbours along K.
func (k *gemm) probeMX(n *ir.Node, side int) (mxLoads, bool) {
	_, operand := k.probeRun(n, side, target.ScaleBlock)
	loads, found := findMXLoads(operand)
	if !found {
		return loads, false
	}
	wholeBytes := loads.elements.Access.Width(kAxis)*loads.elements.Node.Type.Bits() >= 8
	return loads, wholeBytes && loads.scales.Access.RepeatsAlong(kAxis, target.ScaleBlock)
}

// findScaledAtom returns the block-scaled instruction that serves all the kernel's GEMMs, or nil.
func (k *gemm) findScaledAtom() (atom *target.Atom) {
	first := k.nodes[0]
	if len(k.g.Chip.ScaledAtoms) == 0 || first.Type != tensor.F32 || first.Tile != nil || len(first.BlockScales()) > 0 {
		return nil
	}
	for _, n := range k.nodes {
		a, isA := k.probeMX(n, tile.A)
		b, isB := k.probeMX(n, tile.B)
		if !isA || !isB {
			return nil
		}
		own := k.g.Chip.ScaledAtom(a.elements.Node.Type, b.elements.Node.Type)
		if own == nil || atom != nil && own != atom {
			return nil
		}
		atom = own
	}
	return atom
}

// newScaledOperand returns the operand of a contraction's elements, which holds that of their scales.
func (k *gemm) newScaledOperand(n *ir.Node, side int, name string) *operand {
	perByte := 8 / k.atom.Scaling.Elements[side].Bits()
	o := k.newByteOperand(n, side, name, perByte, func(_ *emit.Evaluator, operand *emit.Term) *emit.Term {
		loads, _ := findMXLoads(operand)
		return loads.elements
	})
	o.scales = k.newByteOperand(n, side, name+"_scales", target.ScaleBlock,
		func(_ *emit.Evaluator, operand *emit.Term) *emit.Term {
			loads, _ := findMXLoads(operand)
			return loads.scales
		})
	return o
}
