package pointwise

import (
	"fmt"
	"slices"

	"hipdnn/internal/backend/emit"
	"hipdnn/internal/backend/locality"
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/tensor/index"
)

// A transpose in registers needs whole vectors. Where odd lengths or strides forbid those, each warp would write a few
// bytes to many cache lines. The tile then passes through shared memory, so that the lanes follow the input as they
// read and the output as they write (Harris, "An Efficient Matrix Transpose in CUDA C/C++", 2013).

// wastesSectors reports whether a transposing config writes only parts of memory's least unit, though the rows and the
// columns are long enough to do better. A run of single elements need not start where a sector does.
func (c config) wastesSectors(g *emit.Generator) bool {
	const sectorBytes = 32
	bits := g.Stores[0].Type.Bits()
	runBytes := c.tile[columns] * bits / 8
	isShort := runBytes < sectorBytes || runBytes == sectorBytes && c.perThread[columns] == 1
	return !g.Chip.IsCPU() && bits >= 8 && isShort && c.hasLongSides()
}

// leastSide is that of a transpose which may pass through shared memory.
const leastSide = 32

func (c config) hasLongSides() bool {
	return min(c.space.Size(rows).Typical(), c.space.Size(columns).Typical()) >= leastSide
}

// throughShared returns the config for tiles that write long runs, since a sector that is written in part costs most.
func (c config) throughShared(g *emit.Generator) config {
	const mostElements, mostColumns, leastRows = 8192, 256, 16
	probe, _ := g.Probe(c.space, g.Stores...)
	c.threads = g.Chip.MaxThreads
	area := min(mostElements, probe.ElementsPerThread()*c.threads)
	length := c.space.Size(columns).Typical()
	c.tile[columns] = min(mostColumns, num.CeilPow2(length), area/leastRows)
	for c.tile[columns] > mostColumns/4 && num.RoundUp(length, c.tile[columns]) > length+length/4 {
		c.tile[columns] /= 2
	}
	c.tile[rows] = min(area/c.tile[columns], num.CeilPow2(c.space.Size(rows).Typical()))
	for c.tile.Area() > mostElements/4 && c.tile[rows] > leastRows &&
		index.Product(c.space.Tiles(c.tile)).Typical() < 2*g.Chip.ComputeUnits {
		c.tile[rows] /= 2
	}
	return c.withVectors(probe)
}

func (c config) withVectors(probe *emit.Evaluator) config {
	for axis := range c.tile {
		c.perThread[axis] = min(probe.VectorWidth(axis), c.tile.Area()/c.threads)
	}
	return c
}

// inLines returns the config for tiles that read a whole cache line of each column, and whether those repay their way
// through shared memory. They do where the output's vectors are narrow, and in any plain transpose with a launch of
// its own.
func (c config) inLines(g *emit.Generator) (config, bool) {
	const lineBytes, mostColumns, mostElements = 128, 128, 8192
	out := g.Stores[0]
	if g.Chip.IsCPU() || out.Type.Bits() < 8 || !c.hasLongSides() ||
		out.Elements().Typical() < mostElements*g.Chip.ComputeUnits {
		return c, false
	}
	probe, _ := g.Probe(c.space, g.Stores...)
	isPlain := len(probe.Loads) == 1 && len(g.Stores) == 1 && g.FixedThreads == 0
	isNarrow := probe.VectorWidth(columns)*out.Type.Size() < tile.VectorBytes/2
	c.threads = g.Chip.MaxThreads
	area := min(mostElements, probe.ElementsPerThread()*c.threads)
	c.tile[rows] = min(lineBytes/max(out.Type.Size(), 2), num.CeilPow2(c.space.Size(rows).Typical()))
	c.tile[columns] = min(mostColumns, area/c.tile[rows], num.CeilPow2(c.space.Size(columns).Typical()))
	return c.withVectors(probe), (isPlain || isNarrow) && c.tile[columns] >= leastSide && c.tile.Area() >= c.threads
}

func emitThroughShared(g *emit.Generator, c config) {
	g.Kernel.Summary = fmt.Sprintf("Transposes %v elements through shared memory, in tiles of %d x %d.",
		g.Stores[0].Elements(), c.tile[rows], c.tile[columns])
	reading := g.Blocked(c.tile, layout.Coord{c.perThread[rows], 1}, rows, c.threads)
	c.perThread[rows] = 1
	c.forEachTile(g, func(ev *emit.Evaluator, writing layout.Layout, at []index.Expr, guard index.Guard) {
		ev.BindAll(g.Stores, at, guard)
		transposed := transposedLoads(g, ev, c.tile)
		var staged []tile.Access
		g.Barrier() // a workgroup may take several tiles
		offset := 0
		for _, t := range transposed {
			name, size := emit.BufferName(t.Node.Buffer), t.Node.Type.Size()
			swizzle := layout.Swizzle(c.tile, rows, size, g.Chip.Banks,
				tile.BankPattern(reading, rows, size), tile.BankPattern(writing, rows, size))
			g.Origin = t.Node.Origin
			shared := tile.Access{
				Vars: ev.Vars, Mem: g.Shared(name, t.Node.Type, c.tile.Area(), offset), Offset: swizzle.Offset(ev.Vars),
			}
			g.Store(g.Load(name, reading, t.Access), shared)
			staged, offset = append(staged, shared), offset+c.tile.Area()*size
		}
		g.Barrier()
		for i, t := range transposed {
			t.Access = staged[i]
		}
		ev.Load(writing, false)
		ev.ForEach(ev.Stores, nil)
	})
}

// transposedLoads returns the loads that are contiguous along the tile's rows, as many as shared memory holds for two
// workgroups.
func transposedLoads(g *emit.Generator, ev *emit.Evaluator, shape layout.Coord) []*emit.Term {
	room := g.Chip.SharedBytes / 2
	return slices.DeleteFunc(slices.Clone(ev.Loads), func(t *emit.Term) bool {
		down := locality.Stride(t.Access.Offset, ev.Vars[rows])
		across := locality.Stride(t.Access.Offset, ev.Vars[columns])
		bytes := shape.Area() * t.Node.Type.Size()
		if down == 0 || across <= down || t.Node.Type.Bits() < 8 || bytes > room {
			return true
		}
		room -= bytes
		return false
	})
}
