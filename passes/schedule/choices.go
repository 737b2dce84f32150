package schedule

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor"
)

// problemOf describes a GEMM by what decides its best schedule: its sizes and types, and how its operands lie.
func problemOf(kind tunable.Kind, n *ir.Node, in space) tunable.Problem {
	windows := windowsOf(n)
	return tunable.Problem{
		Kind: kind, A: n.Args[0].Type.String(), B: n.Args[1].Type.String(), Accumulator: n.Type.String(),
		Batch: in.size(groupBatch), M: in.size(groupM), N: in.size(groupN), K: in.size(groupK),
		Im2colA: windows[groupM], Im2colB: windows[groupN],
	}
}

// wish is a contraction's tiling, before it is shrunk to the problem.
type wish struct {
	m, n, depth, waves, stages int
	teams                      teamwork
	pairs                      bool
}

var specializations = []tunable.Specialization{
	alone: tunable.Unspecialized, together: tunable.Cooperative, inTurn: tunable.PingPong,
}

func (w wish) option() tunable.Option {
	return tunable.Option{
		M: w.m, N: w.n, K: w.depth, Waves: w.waves, Stages: w.stages,
		Specialization: specializations[w.teams], Multicast: w.pairs,
	}
}

func powerOfTwoIn(n, least, most int) bool { return n >= least && n <= most && n == num.CeilPow2(n) }

// legalTile reports whether the GEMM kernels can be built with a tile config.
func legalTile(o tunable.Option, atom *target.Atom, chip *target.Chip, wgmma bool) bool {
	const leastSide, mostSide, mostK, mostStages, mostAccumulators = 32, 256, 256, 8, 128
	if o.Splits != 0 || o.HeadDimSplits != 0 || o.Q != "" || o.WGMMA ||
		!powerOfTwoIn(o.M, max(leastSide, atom.M), mostSide) || !powerOfTwoIn(o.N, leastSide, mostSide) ||
		!powerOfTwoIn(o.K, 4, mostK) || !powerOfTwoIn(o.Waves, 1, chip.MaxThreads/chip.WaveSize) ||
		o.Stages < 2 || o.Stages > mostStages {
		return false
	}
	if !wgmma {
		return o.Specialization == tunable.Unspecialized && !o.Multicast
	}
	threads := min(o.Waves, o.M/atom.M) * chip.WaveSize // that hold one tile's accumulators
	switch o.Specialization {
	case tunable.Unspecialized:
	case tunable.Cooperative:
		threads = workers * chip.WarpGroupWaves * chip.WaveSize
	case tunable.PingPong:
		threads = chip.WarpGroupWaves * chip.WaveSize
	default:
		return false
	}
	return o.M >= chip.WarpGroupWaves*atom.M && o.Waves >= chip.WarpGroupWaves && o.M*o.N <= mostAccumulators*threads
}

// pickTile returns the tile config that a tuner has picked for a GEMM, and whether there is one.
func pickTile(n *ir.Node, in space, chip *target.Chip, choices *tunable.Choices, wgmma bool, gemms int) (wish, bool) {
	if choices == nil {
		return wish{}, false
	}
	atom, problem := atomOf(n, chip, choices), problemOf(tunable.GEMMTile, n, in)
	problem.GEMMs = gemms
	if atom == chip.TF32 {
		problem.Math = "tf32"
	} else if n.Args[0].Type == tensor.F16 && chip.HalvesAs == tensor.F32 {
		problem.Math = "f32"
	}
	var offered []tunable.Option
	for _, w := range wishes(atom, chip, wgmma) {
		offered = append(offered, w.option())
	}
	o, ok := choices.Pick(problem, offered, func(o tunable.Option) bool { return legalTile(o, atom, chip, wgmma) })
	teams := teamwork(slices.Index(specializations, o.Specialization))
	return wish{m: o.M, n: o.N, depth: o.K, waves: o.Waves, stages: o.Stages, teams: teams, pairs: o.Multicast}, ok
}

// wishes lists the tilings that are worth trying, the likeliest first.
func wishes(atom *target.Atom, chip *target.Chip, groups bool) (all []wish) {
	if groups {
		for _, pairs := range []bool{true, false} {
			all = append(all, wish{128, 256, 64, 8, 4, together, pairs}, wish{128, 128, 64, 8, 6, inTurn, pairs}, wish{64, 256, 64, 4, 4, inTurn, pairs},
				wish{256, 128, 64, 8, 4, together, pairs}, wish{256, 64, 64, 8, 4, inTurn, pairs})
		}
		for _, s := range [][5]int{{128, 256, 64, 8, 4}, {128, 128, 64, 8, 3}, {128, 128, 64, 4, 3}, {128, 128, 32, 4, 4}, {128, 64, 64, 4, 4}, {64, 128, 64, 4, 4}, {64, 64, 64, 4, 6}} {
			all = append(all, wish{m: s[0], n: s[1], depth: s[2], waves: s[3], stages: s[4]})
		}
		return all
	}
	most, size := chip.MaxThreads/chip.WaveSize, atom.TypeA.Size()
	for _, shape := range [][2]int{{128, 128}, {256, 128}, {128, 256}, {128, 64}, {64, 128}, {64, 64}} {
		for _, bytes := range []int{64, 128, 32} {
			all = append(all, wish{shape[0], shape[1], bytes / size, min(most, 4), 3, alone, false}, wish{shape[0], shape[1], bytes / size, most, 2, alone, false})
		}
	}
	return all
}

// Tilings names those that a contraction may be given on a chip.
func Tilings(chip *target.Chip) (names []string) {
	for _, kind := range []tensor.Type{tensor.F16, tensor.F32, tensor.I8, tensor.F64} {
		for _, groups := range []bool{chip.WarpGroupWaves > 0, false} {
			for _, w := range wishes(&target.Atom{TypeA: kind}, chip, groups) {
				if !slices.Contains(names, w.option().String()) {
					names = append(names, w.option().String())
				}
			}
		}
	}
	return names
}

// pickParts offers to split a long sum, of so many terms, into other numbers of parts than the heuristic's.
func pickParts(choices *tunable.Choices, problem tunable.Problem, heuristic, mostOffered, terms int) int {
	const leastTerms = 64 // in a part
	counts := []int{1, 2, heuristic / 2, heuristic * 3 / 4, heuristic * 3 / 2, heuristic * 2}
	slices.Sort(counts)
	var offered []tunable.Option
	for _, count := range slices.Compact(counts) {
		if count >= 1 && count <= mostOffered && count != heuristic {
			offered = append(offered, tunable.Option{Splits: count})
		}
	}
	legal := func(o tunable.Option) bool {
		return o == tunable.Option{Splits: o.Splits} && o.Splits >= 1 && o.Splits <= max(terms/leastTerms, 1)
	}
	if o, ok := choices.Pick(problem, offered, legal); ok {
		return o.Splits
	}
	return heuristic
}
