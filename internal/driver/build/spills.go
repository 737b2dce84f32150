package build

import (
	"slices"
	"strings"

	"go.uber.org/zap"

	"hipdnn/internal/base/logging"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/plan"
	"hipdnn/target"
)

// The heuristics only estimate a kernel's registers, and compilers differ. On AMD, where the largest tiles come close
// to the limit, the code object has the last word.

func (u *Unit) isForRealAMDChip() bool {
	return u.Chip.Dialect == target.AMD && !strings.HasPrefix(u.Arch, "host:")
}

func (u *Unit) checksForSpills() bool { return u.isForRealAMDChip() && u.Module != nil }

// shrinkSpillingKernels reserves more registers in each function whose kernel has scratch memory, until that changes a
// kernel. It reports whether one has changed, which a tile that a knob or a tuner has picked never does.
func (u *Unit) shrinkSpillingKernels(p *plan.Plan) (changed bool, err error) {
	const step, mostReserved = 16, 96
	compiled, err := codeobject.ReadAll(p.Modules())
	if err != nil {
		return false, err
	}
	var spilling []int
	for i, k := range u.Kernels {
		if compiled[k.Name].ScratchBytes > 0 {
			logging.Printf(zap.InfoLevel, "passes", "%s spills %d bytes", k.Name, compiled[k.Name].ScratchBytes)
			spilling = append(spilling, i)
		}
	}
	if len(spilling) == 0 {
		return false, nil
	}
	if u.separateSubkernels(spilling) {
		u.Kernels = kernels(u.Module, u.Chip)
		return true, nil
	}
	for before := u.Source(); u.Source() == before; u.Kernels = kernels(u.Module, u.Chip) {
		reserved := false
		for _, i := range spilling {
			if f := u.Module.Funcs[i]; f.ReservedRegisters < mostReserved {
				f.ReservedRegisters, reserved = f.ReservedRegisters+step, true
			}
		}
		if !reserved {
			return false, nil
		}
	}
	return true, nil
}

// separateSubkernels gives each subkernel of some functions a launch of its own, and reports whether there were any.
// With fewer registers, they might no longer agree on the size of a workgroup.
func (u *Unit) separateSubkernels(positions []int) (separated bool) {
	for _, i := range slices.Backward(positions) {
		subkernels := u.Module.Funcs[i].Subkernels()
		for _, n := range u.Module.Funcs[i].Nodes {
			n.Subkernel = 0
		}
		u.Module.Funcs = slices.Replace(u.Module.Funcs, i, i+1, subkernels...)
		separated = separated || len(subkernels) > 1
	}
	return separated
}
