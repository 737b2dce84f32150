package gemm

import (
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/ir/tunable"
)

// ShareComputeUnits deals a chip's compute units out to some warp-specialised GEMMs that run side by side, so that they
// end together. Those that read the same A, as the stride phases of a data gradient do, then find it in L2. It returns
// nil unless each could be such a kernel, and the cost model has chosen that for one.
func ShareComputeUnits(subkernels []*emit.Generator) (shares []int) {
	var models []wgmmaModel
	anyPersistent := false
	for _, g := range subkernels {
		k, p := newGEMM(g)
		t := k.traits(p)
		model, hasModel := p.model(t).(wgmmaModel)
		r := p.request(t)
		if !hasModel || r.picked || p.SuitsGEMV() || !t.canSpecialize {
			return nil
		}
		anyPersistent = anyPersistent || p.fitConfig(r, t).specialization != tunable.Unspecialized
		model.traits.hasShare, model.traits.isSmallSubkernel, model.problem.chip = true, false, new(*p.chip)
		models = append(models, model)
	}
	units := subkernels[0].Chip.ComputeUnits
	if units < len(models) || !anyPersistent {
		return nil
	}
	shares, cycles := make([]int, len(models)), slices.Repeat([]float64{math.Inf(1)}, len(models))
	for range units {
		slowest := slices.Index(cycles, slices.Max(cycles))
		shares[slowest]++
		model := models[slowest]
		model.problem.chip.ComputeUnits = shares[slowest]
		cycles[slowest] = fastest(model, 1).cycles
	}
	return shares
}
