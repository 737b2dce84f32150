package schedule

import (
	"fmt"
	"slices"

	"hipdnn/ir"
	"hipdnn/target"
	"hipdnn/tensor"
)

// pick returns the option that a tuner has picked, and whether there is one.
func pick[T fmt.Stringer](choices *ir.Choices, problem string, options []T) (picked T, ok bool) {
	if choices == nil {
		return picked, false
	}
	names := make([]string, len(options))
	for i, o := range options {
		names[i] = o.String()
	}
	if i := choices.Pick(problem, names); i >= 0 {
		return options[i], true
	}
	return picked, false
}

// problemOf names a contraction by what decides its best schedule: its sizes and types, and how its operands lie.
func problemOf(n *ir.Node, in space, windows [2]bool) string {
	return fmt.Sprintf("%v x %v in %v, %d of %d x %d x %d, windows %v",
		n.Args[0].Type, n.Args[1].Type, n.Type, in.size(groupBatch), in.size(groupM), in.size(groupN), in.size(groupK), windows)
}

// wish is a contraction's tiling, before it is shrunk to the problem.
type wish struct {
	m, n, depth, waves, stages int
	teams                      teamwork
	pairs                      bool
}

func (w wish) String() string {
	return fmt.Sprintf("%d x %d x %d, %d waves, %d stages%s%s", w.m, w.n, w.depth, w.waves, w.stages,
		[...]string{together: ", together", inTurn: ", in turn"}[w.teams], map[bool]string{true: ", in pairs"}[w.pairs])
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
	most, size := chip.MaxThreads/chip.WaveSize, atom.Operand.Size()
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
		for _, groups := range []bool{chip.GroupWaves > 0, false} {
			for _, w := range wishes(&target.Atom{Operand: kind}, chip, groups) {
				if !slices.Contains(names, w.String()) {
					names = append(names, w.String())
				}
			}
		}
	}
	return names
}

type parts int

func (p parts) String() string { return fmt.Sprint(int(p), " parts") }

// pickParts offers to cut a long sum with few results into other numbers of parts than the heuristic's.
func pickParts(choices *ir.Choices, problem string, heuristic, most int) int {
	options := []parts{1, 2, parts(heuristic / 2), parts(heuristic * 3 / 4), parts(heuristic * 3 / 2), parts(heuristic * 2)}
	slices.Sort(options)
	options = slices.DeleteFunc(slices.Compact(options), func(p parts) bool { return p < 1 || int(p) > most || int(p) == heuristic })
	if p, ok := pick(choices, "parts of "+problem, options); ok {
		return int(p)
	}
	return heuristic
}
