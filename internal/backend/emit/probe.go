package emit

import (
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/ir"
)

// Probe binds some nodes over an arbitrary tile of a space, and returns their terms. It emits nothing. A heuristic can
// then ask the evaluator how the kernel would access memory.
func (g *Generator) Probe(space Space, nodes ...*ir.Node) (*Evaluator, []*Term) {
	ev := g.NewEvaluator(ProbeShape)
	at, guard := space.AnyTile(ev.Vars)
	return ev, ev.BindAll(nodes, at, guard)
}

// VectorWidth returns the most elements along an axis of the tile that any large load or store can move as one vector.
// An access is large if its tensor has at least a quarter of the elements of the largest.
func (ev *Evaluator) VectorWidth(axis int) int {
	accesses := slices.Concat(ev.Loads, ev.Stores)
	largest := 0
	for _, t := range accesses {
		largest = max(largest, t.Node.Elements().Typical())
	}
	width := 1
	for _, t := range accesses {
		if t.Node.Elements().Mul(4).Typical() >= largest {
			width = max(width, t.Access.Width(axis))
		}
	}
	return width
}

// ElementsPerThread returns how many elements of every load and store a thread can hold at once without spilling. It is
// a power of two.
func (ev *Evaluator) ElementsPerThread() int {
	const registers = 96
	return num.FloorPow2(ev.ElementsWithin(registers))
}

// ElementsWithin returns how many elements of every load and store so many registers hold, and at least 1.
func (ev *Evaluator) ElementsWithin(registers int) int {
	const (
		registerBytes     = 4
		leastElementBytes = 2
		// The polynomial of a library function of doubles keeps many values alive.
		doubleFunctionBytes = 32
	)
	bytes := 0
	for _, t := range slices.Concat(ev.Loads, ev.Stores) {
		bytes += max(t.Node.Type.Size(), leastElementBytes)
	}
	for n, terms := range ev.Terms {
		if n.Type.Size() == 8 && n.Op.Cost() >= ir.OpLog.Cost() {
			bytes += doubleFunctionBytes * len(terms)
		}
	}
	return max(registers*registerBytes/max(bytes, registerBytes), 1)
}
