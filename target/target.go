// Package target describes chips as data: sizes, limits and instructions.
//
// Other packages ask what a [Chip] can do, never what it is called. To add one, add a row to the
// table in chips.go.
package target

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hipdnn/internal/base/num"
	"hipdnn/internal/base/targetid"
	"hipdnn/ir/layout"
	"hipdnn/tensor"
)

// Dialect is a family of chips that share a compiler and its builtins.
type Dialect uint8

// The dialects.
const (
	AMD Dialect = iota + 1
	NVIDIA
	CPU
)

// Chip is what the compiler knows about a device.
type Chip struct {
	Name    string
	Dialect Dialect

	WaveSize      int // threads in a wave, or on NVIDIA, a warp
	MaxThreads    int // in a workgroup
	MatrixThreads int // likewise for GEMMs and attention, whose large tiles may need more
	MaxBlocks     int // workgroups of MaxThreads in a launch
	ComputeUnits  int // CUs, or on NVIDIA, SMs
	XCDs          int // chiplets with an L2 each, over which workgroups are dealt in turn; 0 means 1
	CacheBytes    int // of one XCD's L2
	HalfFLOPs     int // for each compute unit and clock, in GEMMs of halves with float accumulators
	MemoryBytes   int // that device memory delivers, for each compute unit and clock
	SharedBytes   int // of shared memory (LDS) that one workgroup may use
	Banks         layout.Banks
	Occupancy     Occupancy

	Atoms []*Atom // matrix instructions
	TF32  *Atom   // one for floats that ignores the low 13 bits of each operand, or nil
	// ScaledAtoms are the block-scaled matrix instructions.
	ScaledAtoms []*Atom

	// FlushesHalves says that the matrix instructions take a subnormal half for zero. HalvesAs, unless it is 0, is the
	// type to which GEMMs convert their halves instead: bfloat16 keeps the speed, and float every bit.
	FlushesHalves bool
	HalvesAs      tensor.Type

	// SchedBarrier says that the compiler has llvm.amdgcn.sched.barrier. Without one it moves loads down to their uses.
	SchedBarrier bool
	// BufferFormat, unless it is 0, is the last word of the buffer resource descriptor for range-checked loads. See
	// "Buffer Resource" in AMD's ISA guides.
	BufferFormat int

	// PingPong says that a workgroup's barrier leaves global loads in flight, and that each SIMD holds two waves of a
	// workgroup of eight. One can then multiply while the other loads.
	PingPong bool
	// TransposingRead says that the LDS has ds_read_b64_tr_b16. See "MFMA Transpose Load from LDS" in the CDNA4 ISA
	// guide.
	TransposingRead bool
	// ConvertsBF16 says that one instruction rounds floats to bfloat16.
	ConvertsBF16 bool
	// PackedHalves lists the 16-bit floats of which one instruction multiplies and adds two.
	PackedHalves []tensor.Type
	// SlowIntegerToFloat says that converting an integer has a fraction of the rate of other arithmetic. See
	// "Arithmetic Instructions" in the CUDA C++ Programming Guide.
	SlowIntegerToFloat bool

	// StreamingLoads says that a load can tell the caches to give up its line first.
	StreamingLoads bool

	// AsyncCopies lists the instructions that copy from global to shared memory and bypass registers.
	AsyncCopies []AsyncCopy

	// These stand for instructions of the PTX ISA.
	LdMatrix bool // ldmatrix
	TMA      bool // cp.async.bulk.tensor, with mbarriers and clusters
	// ClusterSize is the most workgroups that can run together and read each other's shared memory, or 0.
	ClusterSize int
	// DependentLaunch stands for griddepcontrol, with which a kernel starts while the one before it still runs.
	DependentLaunch bool
	// WarpGroupWaves counts the waves that run one wgmma together. It is 0 on a chip without wgmma.
	WarpGroupWaves int
	// ArchSpecificName is the target that NVRTC needs for those instructions, if that is not the chip's own name.
	ArchSpecificName string

	features []string // that a target id may set
}

// Fill returns the share of the compute units that have one of so many workgroups, over all rounds.
func (c *Chip) Fill(workgroups int) float64 {
	return float64(workgroups) / float64(num.RoundUp(max(workgroups, 1), c.ComputeUnits))
}

// AsyncCopy is NVIDIA's cp.async of one size, or AMD's buffer load to the LDS.
type AsyncCopy struct {
	Bytes int // for each lane
	// LaneOrder says that a wave gives one address in shared memory, from which its lanes write one after another.
	LaneOrder bool
}

// AsyncCopyOf returns the instruction that copies so many bytes for each lane, and whether there is one.
func (c *Chip) AsyncCopyOf(bytes int) (AsyncCopy, bool) {
	for _, instruction := range c.AsyncCopies {
		if instruction.Bytes == bytes {
			return instruction, true
		}
	}
	return AsyncCopy{}, false
}

// MatrixWaves returns the most waves in a workgroup of a GEMM or of attention.
func (c *Chip) MatrixWaves() int { return c.MatrixThreads / c.WaveSize }

// MaxBlocksOf returns how many workgroups of a size one launch may have.
func (c *Chip) MaxBlocksOf(threads int) int { return c.MaxBlocks / num.CeilDiv(threads, c.MaxThreads) }

// IsCPU reports whether the chip is the host, on which a workgroup is one call on one core.
func (c *Chip) IsCPU() bool { return c.Dialect == CPU }

// Resize fits the record to one board, or to a partition of one. Where a size is 0 it stays, except that the XCDs
// then follow from the compute units.
func (c *Chip) Resize(units, xcds, cacheBytes int) {
	if xcds == 0 && units > 0 && c.XCDs > 1 {
		xcds = num.CeilDiv(units, c.ComputeUnits/c.XCDs)
	}
	c.ComputeUnits = cmp.Or(units, c.ComputeUnits)
	c.XCDs = cmp.Or(xcds, c.XCDs)
	c.CacheBytes = cmp.Or(cacheBytes, c.CacheBytes)
}

// CodeObjectVersion returns the version of AMD's format to compile to: 5, which every ROCm 6 loads, unless the target
// is generic and so needs 6.
func (c *Chip) CodeObjectVersion() int {
	if targetid.IsGeneric(c.Name) {
		return 6
	}
	return 5
}

// Occupancy is what limits the waves that a compute unit's four SIMDs hold at once.
type Occupancy struct {
	Waves              int // on one SIMD
	Registers, Granule int // for each lane of a SIMD, and the step in which a wave takes them
	SharedBytes        int // for the four
	ComputeUnits       int // that have those four SIMDs: one, or on RDNA a pair
}

// simds is how many an [Occupancy] describes.
const simds = 4

// WaveRegisters is the most registers that a lane can compute with. On CDNA it may have as many again as AGPRs.
const WaveRegisters = 256

// WavesPerSIMD returns how many waves of a kernel can be resident on one SIMD, or 0 for a chip that has none.
func (c *Chip) WavesPerSIMD(registers, sharedBytes, threads int) int {
	r := c.Occupancy
	if r.Waves == 0 {
		return 0
	}
	waves := min(r.Waves, r.Registers/num.RoundUp(max(registers, 1), r.Granule))
	if sharedBytes > 0 && threads > 0 {
		waves = min(waves, num.CeilDiv(r.SharedBytes/sharedBytes*num.CeilDiv(threads, c.WaveSize), simds))
	}
	return waves
}

// WavesOnEachSIMD returns how many of a launch's waves fall to one SIMD of a GPU, on average.
func (c *Chip) WavesOnEachSIMD(waves int) float64 {
	return float64(waves*c.Occupancy.ComputeUnits) / float64(simds*c.ComputeUnits)
}

// ResidentWorkgroups returns how many workgroups of so many waves the four SIMDs of an [Occupancy] hold at once.
func (c *Chip) ResidentWorkgroups(registers, sharedBytes, waves int) int {
	return min(c.WavesPerSIMD(registers, 0, 0)*simds/waves, c.Occupancy.SharedBytes/max(sharedBytes, 1))
}

// HasOptionalAGPRs reports whether a wave that is alone on its SIMD gets AGPRs besides its ordinary registers, while
// two waves do without.
func (c *Chip) HasOptionalAGPRs() bool {
	return c.Dialect == AMD && c.Occupancy.Registers == 2*WaveRegisters
}

// ErrUnknown is the error for a chip that is not in the table.
var ErrUnknown = errors.New("unknown chip")

// Names lists the known chips.
func Names() []string {
	names := make([]string, len(chips))
	for i, c := range chips {
		names[i] = c.Name
	}
	return names
}

// Lookup returns a copy of the named chip's record. An AMD name may carry the features of a target
// id, as in gfx942:xnack-. For a later chip of a known family, the record is that of the generic target.
func Lookup(name string) (*Chip, error) {
	parts := strings.Split(name, ":")
	if generic := targetid.Generic(name); generic != "" && !slices.Contains(Names(), parts[0]) {
		parts[0] = generic
	}
	i := slices.Index(Names(), parts[0])
	if i < 0 {
		return nil, fmt.Errorf("%w %q: choose from %s", ErrUnknown, name, strings.Join(Names(), ", "))
	}
	row, features := chips[i], parts[1:]
	slices.Sort(features)
	for n, f := range features {
		known := slices.IndexFunc(row.features, func(k string) bool { return f == k+"+" || f == k+"-" })
		if known < 0 || n > 0 && strings.HasPrefix(features[n-1], row.features[known]) {
			return nil, fmt.Errorf("%w %q: %s takes the features %v, each once and followed by + or -",
				ErrUnknown, name, row.Name, row.features)
		}
	}
	row.Name = strings.Join(parts, ":")
	return &row, nil
}

// Atom returns the matrix instruction for a type of operand and of sum. Where the chip has none, it
// returns an atom made of ordinary multiply-adds.
func (c *Chip) Atom(operand, sum tensor.Type) *Atom { return c.AtomFor(operand, operand, sum) }

// AttentionAtom is [Chip.Atom] for attention, whose exponential would magnify the error of rounding halves to bfloat16.
func (c *Chip) AttentionAtom(operand, sum tensor.Type) *Atom {
	if operand == tensor.F16 && c.HalvesAs != 0 {
		operand = tensor.F32
	}
	return c.Atom(operand, sum)
}

// AtomFor is [Chip.Atom] for operands that may differ. The 8-bit types that no instruction takes as they are go
// to that for bfloat16, which holds them all exactly.
func (c *Chip) AtomFor(a, b, sum tensor.Type) *Atom {
	if a == tensor.F16 && b == tensor.F16 && c.HalvesAs != 0 {
		a, b = c.HalvesAs, c.HalvesAs
	}
	for _, atom := range c.Atoms {
		if atom.TypeA == a && atom.TypeB == b && atom.Accumulator == sum {
			return atom
		}
	}
	if a.Size() == 1 && sum == tensor.F32 {
		return c.Atom(tensor.BF16, sum)
	}
	return fmaAtom(c.WaveSize, sum)
}
