package target

import (
	"math"
	"slices"

	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

const kib, mib = 1 << 10, 1 << 20

// The sizes are those of the largest board with each chip. A generic target has the least register file of its family.
var chips = []Chip{
	cdna1Chip().board("gfx908", 120, 8*mib),
	cdna2Chip().board("gfx90a", 104, 8*mib),
	cdna3Chip().board("gfx942", 304, 4*mib),
	cdna4Chip().board("gfx950", 256, 4*mib),
	genericCDNA3Chip().board("gfx9-4-generic", 304, 4*mib),

	rdna2Chip().board("gfx1030", 80, 4*mib),
	rdna2Chip().board("gfx1031", 40, 3*mib),
	rdna2Chip().board("gfx1032", 32, 2*mib),
	rdna2Chip().board("gfx1033", 8, 1*mib),
	rdna2Chip().board("gfx1034", 16, 1*mib),
	rdna2Chip().board("gfx1035", 12, 2*mib),
	rdna2Chip().board("gfx1036", 2, 256*kib),
	rdna2Chip().board("gfx10-3-generic", 40, 3*mib),

	rdna3Chip(largeRegisterFile).board("gfx1100", 96, 6*mib),
	rdna3Chip(largeRegisterFile).board("gfx1101", 60, 4*mib),
	rdna3Chip(smallRegisterFile).board("gfx1102", 32, 2*mib),
	rdna3Chip(smallRegisterFile).board("gfx1103", 12, 2*mib),
	rdna3Chip(smallRegisterFile).board("gfx1150", 16, 2*mib),
	rdna3Chip(largeRegisterFile).board("gfx1151", 40, 2*mib),
	rdna3Chip(smallRegisterFile).board("gfx1152", 8, 1*mib),
	rdna3Chip(smallRegisterFile).board("gfx11-generic", 32, 2*mib),

	rdna4Chip().board("gfx1200", 32, 4*mib),
	rdna4Chip().board("gfx1201", 64, 8*mib),
	rdna4Chip().board("gfx12-generic", 64, 8*mib),

	nvidiaChip(16, 163*kib, 2048, ampere).board("sm_80", 108, 40*mib),
	nvidiaChip(12, 99*kib, 1024, ampere).board("sm_86", 82, 6*mib),
	nvidiaChip(12, 99*kib, 1024, ampere).board("sm_89", 128, 72*mib),
	hopperChip().board("sm_90", 132, 50*mib),

	// A workgroup is one call on one core, and its shared memory is a block that stays in cache.
	{
		Name: "host", Dialect: CPU, WaveSize: 1, MaxThreads: 1, MatrixThreads: 1, MaxBlocks: math.MaxInt32,
		ComputeUnits: 8, CacheBytes: 48 * mib, SharedBytes: 128 * kib, Banks: layout.Banks{Count: 1024},
	},
}

func (c Chip) board(name string, units, cacheBytes int) Chip {
	c.Name, c.ComputeUnits, c.CacheBytes = name, units, cacheBytes
	return c
}

// The last word of a buffer resource descriptor: 32-bit elements, and on RDNA the range check for raw buffers. These
// are the values of Composable Kernel's CK_BUFFER_RESOURCE_3RD_DWORD.
const cdnaBufferFormat, rdna2BufferFormat, rdna3BufferFormat = 0x00020000, 0x31014000, 0x31004000

// pairedQuads says that 16-byte reads serve lanes 0-3 together with lanes 20-23.
var pairedQuads = map[int][]int{16: {1, 2, 20}}

func amdChip(waveSize int, atoms []*Atom) Chip {
	const threads = 256
	return Chip{
		Dialect: AMD, WaveSize: waveSize, MaxThreads: threads, MatrixThreads: threads,
		MaxBlocks:   math.MaxUint32 / threads, // a launch has fewer than 2^32 threads
		SharedBytes: 64 * kib, Banks: layout.Banks{Count: 32, ServedTogether: pairedQuads},
		Atoms: slices.Clip(atoms), SchedBarrier: true, MemoryBytes: 4, PackedHalves: []tensor.Type{tensor.F16},
	}
}

func cdnaChip(atoms []*Atom) Chip {
	c := amdChip(64, atoms)
	c.Occupancy = Occupancy{Waves: 8, Registers: 512, Granule: 8, SharedBytes: 64 * kib, ComputeUnits: 1}
	c.HalfFLOPs, c.BufferFormat, c.features = 1024, cdnaBufferFormat, []string{"sramecc", "xnack"}
	c.MatrixThreads, c.MemoryBytes, c.PingPong = 512, 8, true
	return c
}

// cdna1Chip keeps its accumulators in a second register file (AGPRs) of the same size, so the fuller of the two limits
// the waves.
func cdna1Chip() Chip {
	c := cdnaChip(cdna1)
	c.PingPong = false // its barrier waits for all loads
	c.Occupancy = Occupancy{Waves: 10, Registers: 256, Granule: 4, SharedBytes: 64 * kib, ComputeUnits: 1}
	return c
}

func cdna2Chip() Chip {
	c := cdnaChip(cdna2)
	c.FlushesHalves = true
	return c
}

// genericCDNA3Chip has what gfx942 and gfx950 have in common. That leaves out TF32 and the 8-bit floats.
func genericCDNA3Chip() Chip {
	c := cdnaChip(cdnaWithIntegers)
	c.XCDs, c.HalfFLOPs, c.StreamingLoads = 8, 2048, true
	return c
}

func cdna3Chip() Chip {
	c := genericCDNA3Chip()
	c.Atoms, c.TF32 = slices.Clip(cdna3), mfmaTF32
	return c
}

func cdna4Chip() Chip {
	c := genericCDNA3Chip()
	c.Atoms, c.HalfFLOPs, c.Banks = slices.Clip(cdna4), 4096, layout.Banks{Count: 64}
	c.SharedBytes, c.Occupancy.SharedBytes = 160*kib, 160*kib
	c.MemoryBytes, c.TransposingRead, c.ConvertsBF16 = 13, true, true
	c.AsyncCopies, c.ScaledAtoms = []AsyncCopy{{Bytes: 16, LaneOrder: true}}, scaledAtoms()
	return c
}

// RDNA's compute units work in pairs, which share their LDS.
var (
	smallRegisterFile = Occupancy{Waves: 16, Registers: 1024, Granule: 16, SharedBytes: 128 * kib, ComputeUnits: 2}
	largeRegisterFile = Occupancy{Waves: 16, Registers: 1536, Granule: 24, SharedBytes: 128 * kib, ComputeUnits: 2}
)

func rdna2Chip() Chip {
	c := amdChip(32, rdna2)
	c.Occupancy, c.HalfFLOPs, c.BufferFormat = smallRegisterFile, 256, rdna2BufferFormat
	return c
}

func rdna3Chip(registers Occupancy) Chip {
	c := amdChip(32, rdna3)
	c.Occupancy, c.HalfFLOPs, c.BufferFormat = registers, 512, rdna3BufferFormat
	return c
}

func rdna4Chip() Chip {
	c := rdna3Chip(largeRegisterFile)
	c.Atoms, c.HalfFLOPs, c.Banks.ServedTogether = slices.Clip(rdna4), 1024, nil
	return c
}

func nvidiaChip(waves, sharedBytes, halfFLOPs int, atoms []*Atom) Chip {
	return Chip{
		Dialect: NVIDIA, WaveSize: 32, MaxThreads: 256, MatrixThreads: 256, HalfFLOPs: halfFLOPs,
		MaxBlocks:   1 << 23, // as AMD must, a launch stays under 2^32 threads
		SharedBytes: sharedBytes, Banks: layout.Banks{Count: 32},
		Occupancy: Occupancy{Waves: waves, Registers: 512, Granule: 8, SharedBytes: sharedBytes + kib, ComputeUnits: 1},
		Atoms:     slices.Clip(atoms), TF32: mmaTF32, LdMatrix: true, SlowIntegerToFloat: true, MemoryBytes: 8,
		PackedHalves: []tensor.Type{tensor.F16, tensor.BF16},
		AsyncCopies:  []AsyncCopy{{Bytes: 4}, {Bytes: 8}, {Bytes: 16}},
	}
}

func hopperChip() Chip {
	c := nvidiaChip(16, 227*kib, 4096, hopper)
	c.WarpGroupWaves, c.TMA, c.ArchSpecificName, c.MemoryBytes = 4, true, "sm_90a", 14
	c.DependentLaunch, c.StreamingLoads, c.ClusterSize = true, true, 8
	return c
}
