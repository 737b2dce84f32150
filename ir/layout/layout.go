// Package layout says which thread holds which element of a tile, and where shared memory keeps it.
//
// A [Layout] is a linear map over GF(2). Each bit of the register, lane and wave numbers has a basis
// vector, and an element's coordinate is the exclusive or of the vectors whose bits are set. In
//
//	Reg:  (0,1) (0,2)
//	Lane: (0,4) (1,0) (2,0)
//
// eight lanes hold a 4x8 tile, each four neighbours in a row: register 3 of lane 5 is at
// (0,1)^(0,2) ^ (0,4)^(2,0) = (2,7). A zero vector means that two threads hold the same elements.
//
// These are Triton's linear layouts: see Zhou et al., "Linear Layouts: Robust Code Generation of Efficient Tensor
// Computation Using F2", 2025.
package layout

import (
	"math"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor/index"
)

// Coord is a row and a column.
type Coord [2]int

// Area returns the number of elements in a tile of this shape.
func (c Coord) Area() int { return c[0] * c[1] }

// Point is a symbolic row and column.
type Point [2]index.Expr

// Add returns the point that lies at an offset from p.
func (p Point) Add(offset Point) Point { return Point{p[0].Add(offset[0]), p[1].Add(offset[1])} }

// Layout maps (register, lane, wave) to a coordinate.
type Layout struct {
	Reg, Lane, Wave []Coord

	// Sizes that are no power of two repeat the whole pattern Repeat times, Step apart, in
	// further registers. Zero means once.
	Repeat int
	Step   Coord
}

// Run returns the bases that count from `from` up to `to` along an axis: from, 2*from, ..., to/2.
func Run(axis, from, to int) []Coord {
	var bases []Coord
	for step := from; step < to; step *= 2 {
		var c Coord
		c[axis] = step
		bases = append(bases, c)
	}
	return bases
}

// Blocked covers a tile so that each thread holds a patch of neighbours, and neighbouring threads
// follow each other along the fast axis. Further registers cover what one round of threads leaves.
func Blocked(shape, patch Coord, fast, lanes, waves int) Layout {
	slow := 1 - fast
	rest := slices.Concat(Run(fast, patch[fast], shape[fast]), Run(slow, patch[slow], shape[slow]))
	take := func(n int) []Coord {
		bases := make([]Coord, num.Log2(n))
		rest = rest[copy(bases, rest):]
		return bases
	}
	l := Layout{Lane: take(lanes), Wave: take(waves)}
	l.Reg = slices.Concat(Run(fast, 1, patch[fast]), Run(slow, 1, patch[slow]), rest)
	return l
}

// Regs returns the number of elements that a thread holds.
func (l Layout) Regs() int { return max(l.Repeat, 1) << len(l.Reg) }

// Shape returns the size of the tile.
func (l Layout) Shape() Coord {
	var shape Coord
	for axis := range shape {
		bits := bitsOf(slices.Concat(l.Reg, l.Lane, l.Wave), axis)
		shape[axis] = num.CeilPow2(bits+1) + l.Step[axis]*max(l.Repeat-1, 0)
	}
	return shape
}

// At returns the coordinate that a thread holds in a register. Threads are numbered lane first.
func (l Layout) At(reg, thread index.Expr) Point {
	var p Point
	bases := slices.Concat(l.Lane, l.Wave)
	for axis := range p {
		own, shared := apply(l.Reg, axis, reg), apply(bases, axis, thread)
		p[axis] = own.Add(shared)
		if bitsOf(l.Reg, axis)&bitsOf(bases, axis) != 0 {
			p[axis] = own.Xor(shared)
		}
		p[axis] = p[axis].Add(reg.Div(1 << len(l.Reg)).Mul(l.Step[axis]))
	}
	return p
}

// bitsOf returns the bits of a coordinate that some bases can set.
func bitsOf(bases []Coord, axis int) (bits int) {
	for _, c := range bases {
		bits |= c[axis]
	}
	return bits
}

// apply maps the bits of x through the bases. Each run of doubling bases is one bit field.
func apply(bases []Coord, axis int, x index.Expr) index.Expr {
	sum, used := index.Const(0), 0
	for bit := 0; bit < len(bases); {
		first, width := bases[bit][axis], 1
		if first == 0 {
			bit++
			continue
		}
		for num.IsPow2(first) && bit+width < len(bases) && bases[bit+width][axis] == first<<width {
			width++
		}
		field, mask := x.Div(1<<bit).Mod(1<<width).Mul(first), first*(1<<width-1)
		if used&mask == 0 {
			sum = sum.Add(field)
		} else {
			sum = sum.Xor(field)
		}
		used, bit = used|mask, bit+width
	}
	return sum
}

// Along renumbers the registers so that neighbours along an axis come first. It also returns how
// many such neighbours a thread holds.
func (l Layout) Along(axis int) (Layout, int) {
	var front []Coord
	rest := slices.Clone(l.Reg)
	for _, c := range Run(axis, 1, 1<<len(l.Reg)) {
		i := slices.Index(rest, c)
		if i < 0 {
			break
		}
		front, rest = append(front, c), slices.Delete(rest, i, i+1)
	}
	l.Reg = slices.Concat(front, rest)
	return l, 1 << len(front)
}

// Find returns the register of l that holds what another layout holds in reg. The other may number
// its registers differently, and may have more: l then repeats its values along those.
func (l Layout) Find(other Layout, reg index.Expr) index.Expr {
	moves := make([]Coord, len(other.Reg))
	for bit, c := range other.Reg {
		if i := slices.Index(l.Reg, c); i >= 0 {
			moves[bit][0] = 1 << i
		}
	}
	if l.Repeat > 1 {
		return apply(moves, 0, reg).Add(reg.Div(1 << len(other.Reg)).Mul(1 << len(l.Reg)))
	}
	return apply(moves, 0, reg)
}

// Without drops the registers whose steps along an axis lie in [from, to).
func (l Layout) Without(axis, from, to int) Layout {
	within := func(c Coord) bool { return from <= c[axis] && c[axis] < to }
	l.Reg = slices.DeleteFunc(slices.Clone(l.Reg), within)
	if within(l.Step) && l.Step[axis]*l.Repeat <= to {
		l.Repeat, l.Step = 0, Coord{}
	}
	return l
}

// Collapse returns the layout that is left when an axis has been reduced to one element.
func (l Layout) Collapse(axis int) Layout {
	l = l.Without(axis, 1, math.MaxInt)
	l.Lane, l.Wave = slices.Clone(l.Lane), slices.Clone(l.Wave)
	for _, bases := range [][]Coord{l.Lane, l.Wave} {
		for i := range bases {
			bases[i][axis] = 0
		}
	}
	return l
}

// Transposed swaps rows and columns.
func (l Layout) Transposed() Layout {
	swapped := func(bases []Coord) (out []Coord) {
		for _, c := range bases {
			out = append(out, Coord{c[1], c[0]})
		}
		return out
	}
	return Layout{swapped(l.Reg), swapped(l.Lane), swapped(l.Wave), l.Repeat, Coord{l.Step[1], l.Step[0]}}
}

// Replica numbers the threads that hold the same elements, from 0.
func (l Layout) Replica(thread index.Expr) index.Expr {
	bases, next := slices.Concat(l.Lane, l.Wave), 1
	for i, c := range bases {
		bases[i] = (Coord{})
		if c == (Coord{}) {
			bases[i][0], next = next, next*2
		}
	}
	return apply(bases, 0, thread)
}

// Moving returns the positions of the bases that move along an axis.
func Moving(bases []Coord, axis int) []int {
	return slices.DeleteFunc(num.Range(0, len(bases)), func(bit int) bool { return bases[bit][axis] == 0 })
}

// Part returns the layout of the first of so many equal parts. The repeats, and then the last register bits, select
// the part.
func (l Layout) Part(count int) Layout {
	if count == 1 {
		return l
	}
	l.Reg = l.Reg[:len(l.Reg)-num.Log2(count/max(l.Repeat, 1))]
	l.Repeat, l.Step = 0, Coord{}
	return l
}
