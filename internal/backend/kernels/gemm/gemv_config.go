package gemm

import (
	"math"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir"
	"hipdnn/ir/layout"
	"hipdnn/target"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// gemvConfig is the schedule of a [gemv].
type gemvConfig struct {
	tile    layout.Coord // M and N of a workgroup
	waves   int
	slots   int
	slotK   int // that one wave's slot covers
	vectorK int // that a wave covers if each lane loads one vector of B
}

// SuitsGEMV reports whether one atom holds all the rows, and the fragments of both operands are runs of memory.
func (p Problem) SuitsGEMV() bool {
	const leastK = 512
	bits, mostRows := p.storedBits(), p.atom.M
	if !p.hasCostModel() && bits >= p.atom.TypeB.Bits() { // with more rows, asynchronous copies serve as well
		mostRows /= 2
	}
	hasMatrixCores := p.hasCostModel() || p.chip.LdMatrix && p.atom.TypeA.Size() <= 2
	hasShape := p.M() <= mostRows && p.N() >= tile.FlatAtom(p.atom).N && p.K() >= leastK
	if !hasMatrixCores || !hasShape || bits == 0 || p.node.Tile != nil || p.atom.Scaling != nil || p.hasBlockScales() {
		return false
	}
	return p.liesAlongK(tile.A) && p.liesAlongK(tile.B)
}

// liesAlongK reports whether an operand can be read in whole vectors along K.
func (p Problem) liesAlongK(side int) bool {
	access := p.Access(side)
	return access.VectorBytes == tile.VectorBytes && slices.Contains(p.KAxes(), access.FastestAxis)
}

// SuitsReductions reports whether a GPU would do the product by plain arithmetic within the time of a launch.
func (p Problem) SuitsReductions() bool {
	const productsPerComputeUnit = 1 << 16
	return !p.chip.IsCPU() && p.node.Type == tensor.F32 && !p.hasBlockScales() && !p.hasNarrowWeights() &&
		index.Product(p.node.Loops()).Typical() <= productsPerComputeUnit*p.chip.ComputeUnits
}

// storedBits returns the size of B's elements in memory. For dequantised weights, that is the size of their codes. It
// is 0 if B is computed in any other way, or its elements straddle bytes.
func (p Problem) storedBits() int {
	const mostNodes, leastBlock = 32, 16 // of the prologue, and of the elements that share a scale
	b := p.node.Args[tile.B]
	for b.Op == ir.OpView {
		b = b.Args[0]
	}
	var large []*ir.Node
	pending := []*ir.Node{b}
	for visited := 0; len(pending) > 0; visited++ {
		n := pending[0]
		pending = pending[1:]
		switch {
		case visited == mostNodes:
			return 0
		case n.Op == ir.OpView:
			pending = append(pending, n.Args[0])
		case n.Op.IsElementwise() && n.Op != ir.OpMaterialise:
			pending = append(pending, n.Args...)
		case n.Op != ir.OpConst && n.Op != ir.OpIndex && n.Elements().Typical()*leastBlock > b.Elements().Typical():
			large = append(large, n)
		}
	}
	if len(large) != 1 || large[0] != b && large[0].Type.Size() > 1 || !num.IsPow2(large[0].Type.Bits()) {
		return 0
	}
	return large[0].Type.Bits()
}

// hasNarrowWeights reports whether B must be converted, or computed in another way, before the atom can take it.
func (p Problem) hasNarrowWeights() bool { return p.storedBits() < p.atom.TypeB.Bits() }

// gemvSplitK splits K only if there are too few columns for their compute units to draw the memory's whole bandwidth.
func (p Problem) gemvSplitK() int {
	const leastK = 2048 // of one split
	tiles := p.tileCount(layout.Coord{p.gemvRows(), tile.FlatAtom(p.atom).N})
	if tiles*l2BytesPerCycle >= p.chip.ComputeUnits*p.chip.MemoryBytes {
		return 1
	}
	return max(min(p.chip.ComputeUnits/tiles, p.K()/leastK), 1)
}

// GEMVWorkgroups returns how many the kernel of a function has if that is a GEMV, and otherwise 0.
func GEMVWorkgroups(g *emit.Generator) int {
	k, p := newGEMM(g)
	if !p.SuitsGEMV() || p.request(k.traits(p)).picked {
		return 0
	}
	return p.tileCount(p.gemvTile(len(k.nodes)))
}

func (k *gemm) gemvConfig(p Problem) gemvConfig {
	const (
		mostSlots      = 4
		cacheLineBytes = 128
	)
	chip, atom := p.chip, tile.FlatAtom(p.atom)
	bits, shape := min(p.storedBits(), atom.TypeB.Bits()), p.gemvTile(len(k.nodes))
	c := gemvConfig{tile: shape, waves: p.gemvWaves(shape), slots: mostSlots, vectorK: p.gemvVectorK()}
	if k.g.FixedThreads > 0 {
		c.waves = chip.MatrixWaves()
	}
	c.slotK = max(cacheLineBytes*8/bits, c.vectorK)
	for k.slotRegisters(c, atom, bits) > p.gemvSlotRegisters() || c.slots*c.slotK*c.waves > num.CeilPow2(p.K()) {
		switch {
		case c.slotK > c.vectorK:
			c.slotK /= 2
		case c.slots > fewestSlots:
			c.slots /= 2
		default:
			return c
		}
	}
	return c
}

const fewestSlots, gemvWavesPerSIMD = 2, 4

func (p Problem) gemvVectorK() int {
	atom := tile.FlatAtom(p.atom)
	lanesAlongK := 1 << len(layout.Moving(atom.B.Lane, kAxis))
	return max(lanesAlongK*tile.VectorBytes*8/min(p.storedBits(), atom.TypeB.Bits()), atom.K)
}

// gemvWaves gives a workgroup more waves if the tiles are few, and K is long enough to share out.
func (p Problem) gemvWaves(shape layout.Coord) int {
	const usualWaves = 4
	enoughTiles := 2 // for each compute unit
	if p.hasNarrowWeights() {
		enoughTiles = convertingWavesPerSIMD
	}
	most := p.chip.MatrixWaves()
	if p.tileCount(shape) < enoughTiles*p.chip.ComputeUnits && p.K() >= fewestSlots*p.gemvVectorK()*most {
		return most
	}
	return usualWaves
}

// convertingWavesPerSIMD hide the latency of the instructions that convert narrow weights.
const convertingWavesPerSIMD = 3

// gemvStalls returns how many times as long a GEMV takes for lack of those waves.
func (p Problem) gemvStalls(shape layout.Coord) float64 {
	if !p.hasNarrowWeights() {
		return 1
	}
	return math.Sqrt(max(convertingWavesPerSIMD/p.chip.WavesOnEachSIMD(p.tileCount(shape)*p.gemvWaves(shape)), 1))
}

// gemvSlotRegisters leaves room for [gemvWavesPerSIMD]. Where loads cannot be pinned, the compiler copies the slots.
func (p Problem) gemvSlotRegisters() int {
	const others = 32
	registers := min(p.chip.Occupancy.Registers/gemvWavesPerSIMD-others, p.waveRegisters/2)
	if !p.chip.SchedBarrier {
		return registers / 2
	}
	return registers
}

func (p Problem) gemvRows() int { return max(tile.FlatAtom(p.atom).M, num.CeilPow2(p.M())) }

// gemvTile weighs how often the workgroups read A, which comes from L2, against how well they fill the chip.
func (p Problem) gemvTile(gemms int) (best layout.Coord) {
	const (
		mostColumns = 64 // of all GEMMs together
		l2Speedup   = 4  // over memory
		leastRows   = 4  // since a load of A takes its time even if most lanes idle
	)
	mostBytes := 64 // of those for one k
	// With more, converting narrow weights would spill, and sooner if several GEMMs share two atoms of A.
	if p.hasNarrowWeights() {
		mostBytes /= 2
		if gemms > 1 && p.gemvRows() > tile.FlatAtom(p.atom).M {
			mostBytes /= 2
		}
	}
	aBytes, fewest := float64(max(p.M(), leastRows)*p.atom.TypeA.Size()), math.Inf(1)
	for shape := (layout.Coord{p.gemvRows(), tile.FlatAtom(p.atom).N}); ; shape[modeN] *= 2 {
		columns := gemms * shape[modeN]
		bBytes := columns * p.storedBits() / 8
		if best != (layout.Coord{}) && (columns > mostColumns || bBytes > mostBytes || shape[modeN] >= 2*p.N()) {
			return best
		}
		time := (1 + aBytes/l2Speedup/float64(bBytes)) * p.gemvStalls(shape) / p.chip.Fill(p.tileCount(shape))
		if time < fewest {
			best, fewest = shape, time
		}
	}
}

// slotRegisters estimates those of a thread that all its slots take.
func (k *gemm) slotRegisters(c gemvConfig, atom *target.Atom, bits int) int {
	const registerBits = 32
	atomsK := c.slotK / atom.K
	a := atomsK * atom.A.Regs() * atom.TypeA.Bits() / registerBits
	if k.g.Prologue != nil {
		a = 0
	}
	b := atomsK * atom.B.Regs() * bits / registerBits
	if bits < atom.TypeB.Bits() {
		b += c.slotK / c.vectorK << len(layout.Moving(atom.B.Reg, emit.Rows)) // for scales
	}
	return c.slots * (a*c.tile[modeM]/atom.M + b*len(k.nodes)*c.tile[modeN]/atom.N)
}
