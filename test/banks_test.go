package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"hipdnn/internal/base/num"
	"hipdnn/internal/driver/build"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/target"
	"hipdnn/tensor/index"
	"hipdnn/test/testkit"
)

// conflicts returns how many words one bank must serve in turn, at worst, for the first lanes that are served together.
func conflicts(chip *target.Chip, bytes int, address func(lane int) int) (worst int) {
	bytes = max(bytes, 4)
	lanes := []int{0}
	steps := chip.Banks.ServedTogether[bytes]
	for step := 1; chip.Banks.ServedTogether[bytes] == nil &&
		step < min(4*chip.Banks.Count/bytes, chip.WaveSize); step *= 2 {
		steps = append(steps, step)
	}
	for _, step := range steps {
		for _, lane := range lanes {
			lanes = append(lanes, lane^step)
		}
	}
	seen, banks := map[int]bool{}, map[int]int{}
	for _, lane := range lanes {
		if word := address(lane) / 4; !seen[word] {
			seen[word] = true
			banks[word%chip.Banks.Count]++
			worst = max(worst, banks[word%chip.Banks.Count])
		}
	}
	return worst
}

// sharedAccess is a read or write of shared memory, with the ways in which it conflicts.
type sharedAccess struct{ bytes, ways int }

func sharedAccesses(chip *target.Chip, k *kernel.Kernel) map[string][]sharedAccess {
	all, bound := map[string][]sharedAccess{}, map[index.Expr]index.Expr{}
	var value func(e index.Expr, lane int) int
	value = func(e index.Expr, lane int) int {
		return e.Eval(func(v index.Expr) int {
			if definition, ok := bound[v]; ok {
				return value(definition, lane)
			}
			if v == k.Thread {
				return lane
			}
			return 0
		})
	}
	kernel.Walk(k.Body, func(slot *kernel.Stmt) {
		switch s := (*slot).(type) {
		case *kernel.Bind:
			bound[s.Var] = s.Expr
		case *kernel.Copy:
			for _, r := range []kernel.Ref{s.Src, s.Dst} {
				if size := r.Mem.Type.Size(); r.Mem.Space == kernel.Shared {
					ways := conflicts(chip, s.Width*size, func(lane int) int { return value(r.Index, lane) * size })
					all[r.Mem.Name] = append(all[r.Mem.Name], sharedAccess{s.Width * size, ways})
				}
			}
		}
	})
	return all
}

// The addresses come from the finished kernels, and so check the algebra that chose the swizzles. Where an array's wide
// vectors must stay whole, narrow accesses at the same place in each can reach only some of the banks.
func TestWorkloadsAvoidBankConflicts(t *testing.T) {
	t.Parallel()
	checked, twice := 0, 0
	for _, arch := range testkit.AMDChips {
		for _, g := range workloads(t, "full") {
			u, err := build.Schedule(g, arch, jit.HIP)
			require.NoError(t, err)
			for _, k := range u.Kernels {
				for name, accesses := range sharedAccesses(u.Chip, k) {
					widest := slices.MaxFunc(accesses, func(a, b sharedAccess) int { return a.bytes - b.bytes }).bytes
					for _, a := range accesses {
						assert.LessOrEqual(t, a.ways, 1+num.Bit(a.bytes < widest), "%s on %s: %d bytes of %s",
							k.Name, arch, a.bytes, name)
						checked, twice = checked+1, twice+a.ways-1
					}
				}
			}
		}
	}
	t.Logf("%d of %d accesses meet a bank twice", twice, checked)
	assert.Less(t, 50*twice, checked)
}
