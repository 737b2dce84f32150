package target

import (
	"fmt"
	"slices"

	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// ScaleBlock counts the elements along K that share one E8M0 scale, in the OCP Microscaling (MX) formats.
const ScaleBlock = 32

// BlockScaling is what sets a block-scaled atom apart. The atom's operands are bytes, and its layouts A and B count
// bytes along K, of which a 4-bit element takes half.
type BlockScaling struct {
	Elements [2]tensor.Type // that the bytes of A and of B hold
	Formats  [2]int         // the instruction's codes for those types: its fields CBSZ and BLGP
	// Scales maps to (m or n, block along K). A lane gives one scale for each operand.
	Scales layout.Layout
}

var scaledFormats = map[tensor.Type]int{tensor.F8E4M3: 0, tensor.F8E5M2: 1, tensor.F4E2M1: 4}

// scaledAtoms returns V_MFMA_SCALE_F32_16X16X128_F8F6F4 of the CDNA4 ISA guide, for each pair of MXFP8 and MXFP4. The
// layouts are those that Composable Kernel's test of the instruction describes.
func scaledAtoms() (atoms []*Atom) {
	const k, registerBytes = 128, 4
	operand := func(t tensor.Type) layout.Layout {
		const runBytes, allLanesBytes = 16, 64
		return fragment(slices.Concat(cols(1, runBytes), cols(allLanesBytes, k*t.Bits()/8)),
			rows(1, 16), cols(runBytes, allLanesBytes))
	}
	types := []tensor.Type{tensor.F8E4M3, tensor.F8E5M2, tensor.F4E2M1}
	for _, a := range types {
		for _, b := range types {
			atoms = append(atoms, &Atom{
				M: 16, N: 16, K: k, TypeA: tensor.U8, TypeB: tensor.U8, Accumulator: tensor.F32,
				A: operand(a), B: operand(b), C: mfmaAccumulator, Name: "mfma_scale_f32_16x16x128_f8f6f4",
				Intrinsic: fmt.Sprintf("mfma.scale.f32.16x16x128.f8f6f4.v%di32.v%di32",
					operand(a).Regs()/registerBytes, operand(b).Regs()/registerBytes),
				PackedBytes: registerBytes,
				Scaling: &BlockScaling{
					Elements: [2]tensor.Type{a, b}, Formats: [2]int{scaledFormats[a], scaledFormats[b]},
					Scales: fragment(nil, rows(1, 16), cols(1, k/ScaleBlock)),
				},
			})
		}
	}
	return atoms
}

// ScaledAtom returns the instruction that multiplies MX operands with elements of two types, or nil.
func (c *Chip) ScaledAtom(a, b tensor.Type) *Atom {
	for _, atom := range c.ScaledAtoms {
		if atom.Scaling.Elements == [2]tensor.Type{a, b} {
			return atom
		}
	}
	return nil
}
