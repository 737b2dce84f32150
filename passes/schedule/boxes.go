package schedule

import (
	"cmp"
	"math"
	"slices"

	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/index"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// boxes is a ring's operand as the copy engine sees it.
type boxes struct {
	param *kernel.Memory
	axes  []int // of the buffer, in the engine's order
}

// findBoxes returns nil unless every panel of every tile is a box of the operand's buffer, and is zero exactly where it leaves that.
func (r *ring) findBoxes() *boxes {
	const mostAxes, longestSide = 5, 256
	shape := r.place.Shape
	if !r.async || shape[1-r.fast] > longestSide {
		return nil
	}
	s, tiles := r.newSweep(shape), r.in.tiles(shape)
	panel, along, line := index.Var("panel", shape[r.fast]/r.place.Panel), index.Var("along", r.place.Panel), s.vars[1-r.fast]
	place := s.vars
	place[r.fast] = panel.Mul(r.place.Panel).Add(along)
	at, guard := r.in.within(place, shape, index.Var("down", tiles[0]), index.Var("across", tiles[1]), index.Var("batch", r.in.size(2)))
	load := s.bind(r.value, at, guard).plain()
	buffer, found, size := load.node.Buffer, &boxes{}, r.kind.Size()
	if len(load.node.Map) > 0 || buffer.Alignment < tile.VectorBytes {
		return nil
	}
	var edges index.Guard
	inner := make([]index.Expr, len(buffer.Dims)) // how each axis moves within a box
	for axis, e := range load.at {
		terms, _ := e.Terms()
		inner[axis] = index.Sum(slices.DeleteFunc(terms, func(t index.Term) bool { return !t.Atom.Uses(along) && !t.Atom.Uses(line) }), 0)
		if edges = edges.And(index.Below(e, buffer.Dims[axis])); buffer.Dims[axis] > 1 || len(index.Below(e, 1)) > 0 {
			found.axes = append(found.axes, axis)
		}
	}
	// An axis comes earlier the sooner it moves, as the place along a line and then the line's number count up.
	moves := func(axis int) int {
		first := slices.IndexFunc(num.Range(0, shape[1-r.fast]), func(n int) bool {
			return inner[axis].Eval(func(v index.Expr) int { return map[index.Expr]int{along: 1, line: n}[v] }) != 0
		})
		return first & math.MaxInt
	}
	slices.SortStableFunc(found.axes, func(a, b int) int { return cmp.Compare(moves(a), moves(b)) })
	view, number, lines := &tensor.TensorMap{}, index.Const(0), 1
	for i, axis := range found.axes {
		lo, hi := inner[axis].Range()
		view.Dims, view.Strides, view.Box = append(view.Dims, buffer.Dims[axis]), append(view.Strides, buffer.Strides[axis]*size), append(view.Box, hi+1)
		if lo < 0 || load.at[axis].Wide() || i > 0 && (view.Strides[i] == 0 || view.Strides[i]%tile.VectorBytes != 0 || view.Strides[i] >= 1<<40) {
			return nil
		}
		if i > 0 {
			number, lines = number.Add(inner[axis].Mul(lines)), lines*(hi+1)
		}
	}
	if len(found.axes) < 2 || len(found.axes) > mostAxes || inner[found.axes[0]] != along || view.Strides[0] != size || number != line || lines != shape[1-r.fast] ||
		!load.at[found.axes[0]].Add(along.Mul(-1)).MultipleOf(tile.VectorBytes/size) || len(edges.And(load.guard)) > len(edges) {
		return nil
	}
	found.param = r.TensorMapParam(bufferStem(buffer), r.params[buffer], view)
	return found
}

// copyBoxes starts to copy a step's tile. Workgroups that share it take turns to.
func (r *ring) copyBoxes(step index.Expr, locate locator) {
	shape, members := r.place.Shape, max(r.members, 1)
	r.ElectOne(func() {
		r.Emit(&kernel.MBarrierArrive{MBarrier: r.signal(step), ExpectBytes: shape[0] * shape[1] * r.kind.Size()})
		r.If(index.Below(step.Add(r.Kernel.Block).Mod(members), 1), func() {
			for first := 0; first < shape[r.fast]; first += r.place.Panel {
				corner := layout.Point{index.Const(0), index.Const(0)}
				corner[r.fast] = index.Const(first)
				at, guard := locate(corner)
				s := &kernel.TMALoad{Dst: kernel.Ref{Mem: r.memory, Index: r.stage(corner, corner, step).Offset}, MBarrier: r.signal(step), Src: r.boxes.param, Multicast: r.members}
				for _, e := range num.Pick(r.newSweep(shape).bind(r.value, at, guard).plain().at, r.boxes.axes) {
					s.Coords = append(s.Coords, r.NameIndex("corner", e))
				}
				r.Emit(s)
			}
		})
	})
}
