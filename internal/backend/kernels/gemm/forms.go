package gemm

import (
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/tensor/index"
)

// A convolution can be more than one GEMM: its channels may be padded, and its tiles may have a halo. Such a form
// multiplies more, so that it loads less or faster. The cost model chooses among them.

// fastestForm returns the form that the model likes best, and its schedule with up to so many splits. The problem must
// have a model.
func (p Problem) fastestForm(t traits, mostSplits int) (Problem, estimate) {
	const leastGain = 1.02 // below which the plain form stays
	form, best := p, fastest(p.model(t), mostSplits)
	limit := best.cycles / leastGain
	for _, other := range p.otherForms(t) {
		splits := mostSplits
		if other.K() != p.K() { // splitting flattens the axes of K
			splits = 1
		}
		if e := fastest(other.model(t), splits); e.cycles < limit {
			form, best, limit = other, e, e.cycles
		}
	}
	return form, best
}

func (p Problem) otherForms(t traits) (forms []Problem) {
	if t.gemms > 1 || t.converts || t.powerOfTwoN || t.hasShare || t.isSmallSubkernel || p.node.Tile != nil {
		return nil
	}
	forms = p.withPaddedChannels()
	for _, form := range append([]Problem{p}, forms...) {
		if overlapping, possible := form.withHalo(); possible {
			forms = append(forms, overlapping)
		}
	}
	return forms
}

// withPaddedChannels returns the forms in which TMA can bring an image in wider panels. It fills with zeros the
// channels that the image lacks.
func (p Problem) withPaddedChannels() (forms []Problem) {
	side := num.Bit(p.isIm2col(tile.B))
	access := p.Access(side)
	if !p.chip.TMA || !p.isIm2col(side) || p.isIm2col(otherMode(side)) || p.atom.TypeA.Size() != 2 ||
		access.VectorBytes < tile.VectorBytes {
		return nil
	}
	axis := access.FastestAxis
	mode := slices.IndexFunc(p.space.Modes, func(axes []int) bool { return len(axes) > 1 && axes[len(axes)-1] == axis })
	channels, isConst := p.space.Dims[axis].Constant()
	if mode < 0 || mode == modeBatch || !isConst {
		return nil
	}
	for _, padded := range slices.Compact([]int{
		num.RoundUp(channels, pipeline.LeastIm2colChannels), num.RoundUp(channels, p.wgmmaK()),
	}) {
		if padded == channels {
			continue
		}
		form := p
		form.space.Dims = slices.Clone(p.space.Dims)
		form.space.Dims[axis] = index.Const(padded)
		form.space.Unpadded = []emit.AxisLength{{Axis: axis, Length: index.Const(channels)}}
		form.typical[mode], form.gathered[side] = p.typical[mode]/channels*padded, false
		forms = append(forms, form)
	}
	return forms
}
