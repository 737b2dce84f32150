package target

import (
	"math"
	"slices"

	"hipdnn/ir/layout"
)

type row struct {
	Chip
	features []string // that a target id may set
}

var chips = []row{
	{amd("gfx90a", 64, 104, cdna2, pairedQuads), []string{"sramecc", "xnack"}},
	{withTF32(withDies(amd("gfx942", 64, 304, cdna3, pairedQuads), 64<<10, 32)), []string{"sramecc", "xnack"}},
	{withDies(amd("gfx950", 64, 256, cdna4, nil), 160<<10, 64), []string{"sramecc", "xnack"}},
	{Chip: amd("gfx1100", 32, 96, rdna3, pairedQuads)},
	{Chip: amd("gfx1151", 32, 40, rdna3, pairedQuads)},
	{Chip: amd("gfx1201", 32, 64, rdna4, nil)},
	{Chip: nvidia("sm_80", 108, 16, 163<<10, ampere)},
	{Chip: nvidia("sm_86", 82, 12, 99<<10, ampere)},
	{Chip: nvidia("sm_89", 128, 12, 99<<10, ampere)},
	{Chip: withGroups(nvidia("sm_90", 132, 16, 227<<10, hopper))},
	// A workgroup is one call on one core, and its shared memory is a block that stays in cache.
	{Chip: Chip{
		Name: "host", Dialect: CPU, WaveSize: 1, MaxThreads: 1, MaxBlocks: math.MaxInt32,
		Units: 8, SharedBytes: 128 << 10, Banks: layout.Banks{Count: 1024},
	}},
}

// pairedQuads says that 16-byte reads serve lanes 0-3 together with lanes 20-23.
var pairedQuads = map[int][]int{16: {1, 2, 20}}

func amd(name string, wave, units int, atoms []*Atom, groups map[int][]int) Chip {
	const threads = 256
	residency := Residency{Waves: 8, Registers: 512, Granule: 8, SharedBytes: 64 << 10}
	format := 0x00020000
	if wave == 32 { // RDNA, whose compute units work in pairs
		format = 0x31004000
		residency = Residency{Waves: 16, Registers: 1536, Granule: 24, SharedBytes: 128 << 10}
	}
	return Chip{
		Name: name, Dialect: AMD, WaveSize: wave, MaxThreads: threads,
		MaxBlocks: math.MaxUint32 / threads, // a launch has fewer than 2^32 threads
		Units:     units, SharedBytes: 64 << 10, Banks: layout.Banks{Count: 32, Groups: groups},
		Residency: residency, Atoms: slices.Clip(atoms), Ordered: true, BufferFormat: format,
	}
}

func nvidia(name string, units, waves, shared int, atoms []*Atom) Chip {
	return Chip{
		Name: name, Dialect: NVIDIA, WaveSize: 32, MaxThreads: 256, MaxBlocks: 1 << 23, // as AMD must, a launch stays under 2^32 threads
		Units: units, SharedBytes: shared, Banks: layout.Banks{Count: 32},
		Residency: Residency{Waves: waves, Registers: 512, Granule: 8, SharedBytes: shared + 1<<10},
		Atoms:     slices.Clip(atoms), TF32: mmaTF32, AsyncCopy: true, MatrixLoad: true,
	}
}

func withTF32(c Chip) Chip {
	c.TF32 = mfmaTF32
	return c
}

func withGroups(c Chip) Chip {
	c.GroupWaves, c.BulkCopy, c.Extended = 4, true, c.Name+"a"
	return c
}

func withDies(c Chip, sharedBytes, banks int) Chip {
	c.Dies, c.SharedBytes, c.Residency.SharedBytes, c.Banks.Count = 8, sharedBytes, sharedBytes, banks
	return c
}
