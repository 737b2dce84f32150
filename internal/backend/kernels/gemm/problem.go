package gemm

import (
	"slices"
	"sync"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/pipeline"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// The modes of a contraction's axes. M and N are also the axes of an output tile, and the sides of A and B.
const (
	modeM = iota
	modeN
	modeK
	modeBatch
	modeCount
)

// otherMode returns N for M, and M for N.
func otherMode(mode int) int { return modeM + modeN - mode }

// Problem is a contraction, seen as a batch of GEMMs on one chip. The passes ask it what they must know before fusion.
type Problem struct {
	node    *ir.Node
	space   emit.Space
	strides locality.Table
	chip    *target.Chip
	atom    *target.Atom
	choices *tunable.Choices
	halo    halo

	// These are kept, since the cost models ask for them often.
	typical  [modeCount]int
	im2col   [2]bool
	gathered [2]bool
	accesses [2]func() OperandAccess

	waveRegisters int // see [emit.Generator.WaveRegisters]
}

// NewProblem sorts a contraction's axes into modes. An axis that only A has belongs to M, one that only B has to N, and
// one that both keep to the batch. Within a mode, the axes are in the order of memory.
func NewProblem(n *ir.Node, strides locality.Table, chip *target.Chip, choices *tunable.Choices) Problem {
	a, b := n.Args[tile.A], n.Args[tile.B]
	modes := make([][]int, modeCount)
	for _, axis := range n.Kept() {
		mode := modeBatch
		if a.Dims[axis] != b.Dims[axis] && b.Dims[axis] == index.One {
			mode = modeM
		} else if a.Dims[axis] != b.Dims[axis] {
			mode = modeN
		}
		modes[mode] = append(modes[mode], axis)
	}
	// K takes its order from A, unless only B is contiguous along it.
	modes[modeK] = strides.Order(a, n.Axes)
	if !strides.Faster(a, n.Axes, modes[modeM]) && strides.Faster(b, n.Axes, modes[modeN]) {
		modes[modeK] = strides.Order(b, n.Axes)
	}
	modes[modeM], modes[modeN] = strides.Order(a, modes[modeM]), strides.Order(b, modes[modeN])

	atom := chip.AtomFor(a.Type, b.Type, n.Type)
	if choices != nil && choices.TF32 && chip.TF32 != nil && n.Type == tensor.F32 && a.Type == tensor.F32 {
		atom = chip.TF32
	}
	p := Problem{
		node: n, space: emit.Space{Dims: n.Loops(), Modes: modes}, strides: strides, chip: chip, atom: atom,
		choices: choices, waveRegisters: target.WaveRegisters,
	}
	for mode := range p.typical {
		p.typical[mode] = p.space.Size(mode).Typical()
	}
	for side, x := range []*ir.Node{a, b} {
		p.accesses[side] = sync.OnceValue(func() OperandAccess { return p.findAccess(side) })
		// The planes of floats are each shown twice on average, and that is no window.
		leastRepeats := 2 + 2*num.Bit(n.Run > 0 && x.Type.Size() == 2)
		p.im2col[side] = x.Op == ir.OpView && x.Elements().Typical() >= x.Args[0].Elements().Mul(leastRepeats).Typical()
		p.gathered[side] = p.im2col[side] && (x.Type.Size() != 2 || !p.suitsIm2colTMA(x))
	}
	return p
}

// suitsIm2colTMA reports whether an image's channels fill the panels that TMA gathers.
func (p Problem) suitsIm2colTMA(x *ir.Node) bool {
	return p.chip.TMA && x.Dims[p.strides.FastestAxis(x)].MultipleOf(pipeline.LeastIm2colChannels)
}

// M returns the rows of each output matrix. It and the other sizes are typical ones, for heuristics.
func (p Problem) M() int { return p.typical[modeM] }

// N returns the columns of each output matrix.
func (p Problem) N() int { return p.typical[modeN] }

// K returns the length of each sum.
func (p Problem) K() int { return p.typical[modeK] }

// Batch returns the number of output matrices.
func (p Problem) Batch() int { return p.typical[modeBatch] }

// KAxes returns the axes that are summed, from the slowest to the fastest.
func (p Problem) KAxes() []int { return p.space.Modes[modeK] }

// tileCount returns how many tiles of a shape cover the output.
func (p Problem) tileCount(shape layout.Coord) int {
	return num.CeilDiv(p.M(), shape[modeM]-p.halo.rows()) * num.CeilDiv(p.N(), shape[modeN]) * p.Batch()
}

// tilesOfB counts those in a stage.
func (p Problem) tilesOfB(t traits) int { return t.gemms * p.halo.taps() }

// hasFixedSteps reports whether every tile takes the same steps along K, in every run.
func (p Problem) hasFixedSteps() bool {
	return p.space.Size(modeK).IsConst() && !p.node.Args[tile.A].HasTables()
}

// isIm2col reports whether an operand is a view that shows elements several times, as a convolution's image is.
func (p Problem) isIm2col(side int) bool { return p.im2col[side] }

// threadsGather reports whether an operand is an im2col view whose channels TMA cannot copy.
func (p Problem) threadsGather(side int) bool { return p.gathered[side] }

// Tile returns the output tile of a kernel whose epilogue reduces. It is the node's own, if one is pinned there.
func (p Problem) Tile() layout.Coord {
	if p.node.Tile != nil {
		return *p.node.Tile
	}
	t := p.plainTraits()
	t.powerOfTwoM, t.async, t.converts, t.canSpecialize = true, false, false, false
	shape := p.fitConfig(p.request(t), t).tile
	return layout.Coord{num.CeilPow2(shape[modeM]), num.CeilPow2(shape[modeN])} // a tuner's or a knob's may be none
}

// TileExtent returns how many elements along some axes of the result one [Problem.Tile] holds. It returns 0 unless
// those axes are exactly M or exactly N, which an epilogue can reduce.
func (p Problem) TileExtent(axes []int) int {
	mode := p.reducedMode(axes)
	if mode < 0 {
		return 0
	}
	return p.Tile()[mode]
}

// reducedMode returns the mode, M or N, that consists of exactly some axes of the result, or else -1.
func (p Problem) reducedMode(axes []int) int {
	positions := []index.Expr{
		modeM: index.Var("m", p.space.Size(modeM)), modeN: index.Var("n", p.space.Size(modeN)),
		modeK: index.Const(0), modeBatch: index.Var("batch", p.space.Size(modeBatch)),
	}
	point, _ := p.space.Point(positions...)
	result, dims := p.node.Result(point), p.node.Dims
	for _, mode := range []int{modeM, modeN} {
		matches := index.Product(num.Pick(dims, axes)) == p.space.Size(mode)
		for axis, e := range result {
			if dims[axis] != index.One && e.Uses(positions[mode]) != slices.Contains(axes, axis) {
				matches = false
			}
		}
		if matches {
			return mode
		}
	}
	return -1
}

// OperandAccess is how a kernel would read one operand.
type OperandAccess struct {
	FastestAxis int // the axis with the least stride, or -1
	VectorBytes int // that a thread can load at once
	PitchBytes  int // from one run along that axis to the next
	Reads       int // of each element in memory, by all the tiles together
}

// StraddlingShare returns that of the operand's runs of a cache line's length that lie in two lines.
func (a OperandAccess) StraddlingShare() float64 {
	return 1 - float64(num.GCD(a.PitchBytes, wgmmaLineBytes))/wgmmaLineBytes
}

// Access describes the reads of [tile.A] or [tile.B]. It takes whatever lies behind the operand's views to be in
// memory, laid out like the data that it comes from.
func (p Problem) Access(side int) OperandAccess { return p.accesses[side]() }

func (p Problem) findAccess(side int) OperandAccess {
	x, vars := p.node.Args[side], tile.Vars(emit.ProbeShape)
	at, guard := operandSpace(p.space, side).AnyTile(vars)
	source := x
	for ; source.Op == ir.OpView; source = source.Args[0] {
		var valid index.Guard
		at, valid = source.Follow(at)
		guard = guard.And(valid)
	}
	memory := &kernel.Memory{Type: x.Type, Alignment: tile.VectorBytes}
	if source.Buffer != nil {
		memory.Alignment = source.Buffer.Alignment
	}
	access := tile.Access{Vars: vars, Mem: memory, Offset: index.Dot(at, p.strides[source].Strides), Guard: guard}
	o := OperandAccess{
		FastestAxis: -1,
		VectorBytes: max(access.Width(emit.Rows), access.Width(emit.Columns)) * x.Type.Size(),
		Reads: num.CeilDiv(x.Elements().Typical(), source.Elements().Typical()) *
			num.CeilDiv(p.space.Size(otherMode(side)).Typical(), baseTile),
	}
	if order := p.strides.Order(x, num.Range(0, len(x.Dims))); p.strides.Step(x, order) > 0 {
		o.FastestAxis = order[len(order)-1]
		o.PitchBytes = p.strides.Step(x, order[:len(order)-1]) * x.Type.Size()
	}
	return o
}
