package main

import (
	"cmp"
	"math"

	"go.uber.org/zap"

	"hipdnn/internal/base/logging"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/internal/toolchain/loops"
	"hipdnn/jit"
	"hipdnn/plan"
	"hipdnn/target"
	"hipdnn/tensor"
)

// A manifest has the second version if it has run-time sizes.
const manifestVersion, manifestVersionWithDims = 1, 2

// manifest is all that another program needs to launch a code object's kernels.
type manifest struct {
	Version        int              `json:"version"`
	Arch           string           `json:"arch"`
	WorkspaceBytes int              `json:"workspace_bytes"`
	Tensors        []manifestTensor `json:"tensors"`
	Launches       []manifestLaunch `json:"launches"`
	Constants      []byte           `json:"constants,omitempty"` // as base64

	// With these, a number that depends on run-time sizes is a [formula], or has one beside it.
	Dims  []manifestDim `json:"dims,omitempty"`
	Steps [][3]any      `json:"steps,omitempty"`
}

type manifestDim struct {
	Name     string `json:"name"`
	Min      int    `json:"min"`
	Max      int    `json:"max"`
	Multiple int    `json:"multiple"`
}

// formula is a position among the values: the sizes, and then the results of the steps.
type formula struct {
	Value int `json:"value"`
}

type manifestTensor struct {
	UID       int64  `json:"uid"`
	Name      string `json:"name"`
	Bytes     int    `json:"bytes"`
	Alignment int    `json:"alignment"`
	Output    bool   `json:"output"`
	// These are there among run-time sizes, where Bytes holds at their upper ends.
	Dims    []any `json:"dims,omitempty"`
	Strides []any `json:"strides,omitempty"`
}

type manifestLaunch struct {
	Kernel      string           `json:"kernel"`
	Grid        [3]any           `json:"grid"`
	Block       [3]int           `json:"block"`
	SharedBytes int              `json:"shared_bytes"`
	Args        []map[string]any `json:"args"`
	// ScalarUIDs names the arguments that are scalars, whose values are their defaults.
	ScalarUIDs []int64 `json:"scalar_uids,omitempty"`
	BytesMoved int     `json:"bytes_moved"`
	FLOPs      int     `json:"flops"`
	// Fill is the share of the compute units that have a workgroup, over all rounds.
	Fill float64 `json:"fill,omitempty"`
	*resources
}

// resources come from the code object, and are left out where there is none.
type resources struct {
	VGPRs        int `json:"vgprs"`
	SGPRs        int `json:"sgprs"`
	LDSBytes     int `json:"lds_bytes"`
	ScratchBytes int `json:"scratch_bytes"`
	Waves        int `json:"waves_per_simd,omitempty"` // left out for a chip that is not known
	// Loops is left out without AMD's disassembler.
	Loops []loops.Loop `json:"loops,omitempty"`
}

// resourcesOf takes the workgroup's size from the code if threads is 0.
func resourcesOf(k *codeobject.Kernel, arch string, threads, dynamicLDS int) *resources {
	r := &resources{VGPRs: k.VGPRs, SGPRs: k.SGPRs, LDSBytes: k.LDSBytes, ScratchBytes: k.ScratchBytes}
	if chip, err := target.Lookup(arch); err == nil {
		r.Waves = chip.WavesPerSIMD(k.VGPRs, k.LDSBytes+dynamicLDS, cmp.Or(threads, k.MaxThreads))
		r.Loops = loopsOf(k, chip)
	}
	return r
}

func loopsOf(k *codeobject.Kernel, chip *target.Chip) []loops.Loop {
	if chip.Dialect != target.AMD {
		return nil
	}
	listing, err := jit.Disassemble(chip, k.Code)
	if err != nil {
		logging.Printf(zap.InfoLevel, "inspect", "no loop counts: %v", err)
	}
	return loops.Find(listing)
}

// fill takes the compute units of the chip's largest board.
func fill(arch string, workgroups int) float64 {
	chip, err := target.Lookup(arch)
	if err != nil || chip.IsCPU() {
		return 0
	}
	return chip.Fill(workgroups)
}

func describe(p *plan.Plan) (m manifest, err error) {
	m = manifest{Version: manifestVersion, Arch: p.Arch, WorkspaceBytes: p.WorkspaceBytes, Constants: p.Constants}
	var compiled map[string]*codeobject.Kernel
	if p.Code != nil {
		if compiled, err = codeobject.ReadAll(p.Modules()); err != nil {
			return m, err
		}
	}
	numbers := m.describeSizes(p)
	for i, t := range p.Tensors {
		out := manifestTensor{UID: t.UID, Name: t.Name, Bytes: t.FullBytes(), Alignment: t.Alignment, Output: t.Output}
		if len(p.Dims) > 0 {
			out.Dims, out.Strides = spellAll(p, numbers.Tensors[i].Dims), spellAll(p, numbers.Tensors[i].Strides)
		}
		if !t.ByValue {
			m.Tensors = append(m.Tensors, out)
		}
	}
	for i, l := range p.Launches {
		out := manifestLaunch{
			Kernel: l.Kernel, Grid: [3]any{spell(p, numbers.Launches[i].Blocks), 1, 1}, Block: [3]int{l.Threads, 1, 1},
			SharedBytes: l.SharedBytes, BytesMoved: l.BytesMoved, FLOPs: l.FLOPs, Fill: fill(p.Arch, l.Blocks),
		}
		for _, a := range numbers.Launches[i].Args {
			out.Args = append(out.Args, argument(p, a))
			if a.Rows || a.Tensor >= 0 && p.Tensors[a.Tensor].ByValue {
				out.ScalarUIDs = append(out.ScalarUIDs, p.Tensors[a.Tensor].UID)
			}
		}
		if k := compiled[l.Kernel]; k != nil {
			out.resources = resourcesOf(k, p.Arch, l.Threads, l.SharedBytes)
		}
		m.Launches = append(m.Launches, out)
	}
	return m, nil
}

// describeSizes adds the plan's run-time sizes. It returns the plan whose numbers [spell] takes.
func (m *manifest) describeSizes(p *plan.Plan) *plan.Plan {
	if len(p.Dims) == 0 {
		return p
	}
	m.Version = manifestVersionWithDims
	for _, r := range p.Dims {
		m.Dims = append(m.Dims, manifestDim{r.Name, r.Min, r.Max, max(r.Multiple, 1)})
	}
	for _, s := range p.Steps {
		m.Steps = append(m.Steps, [3]any{s.Op.String(), s.A, s.B})
	}
	return p.Template()
}

// spell returns a number, or a formula if it depends on run-time sizes.
func spell(p *plan.Plan, number int) any {
	if len(p.Dims) == 0 {
		return number
	} else if value, isConst := p.Constant(number); isConst {
		return value
	}
	return formula{number}
}

func spellAll(p *plan.Plan, numbers []int) (all []any) {
	for _, n := range numbers {
		all = append(all, spell(p, n))
	}
	return all
}

func argument(p *plan.Plan, a plan.Arg) map[string]any {
	if b := a.TensorMap; b != nil {
		fields := map[string]any{
			"of": argument(p, plan.Arg{Tensor: a.Tensor, Offset: a.Offset}), "dims": spellAll(p, b.Dims),
			"strides": spellAll(p, b.Strides), "box": b.Box,
		}
		if len(b.Steps) == 0 {
			return map[string]any{"tensor_map": fields}
		}
		fields["lower"], fields["upper"], fields["steps"] = b.Lower, b.Upper, b.Steps
		return map[string]any{"im2col_map": fields}
	}
	switch a.Tensor {
	case plan.Workspace:
		return map[string]any{"workspace": spell(p, a.Offset)}
	case plan.Constants:
		return map[string]any{"constants": spell(p, a.Offset)}
	case plan.Size:
		return map[string]any{"i32": spell(p, a.Offset)}
	case plan.Divider:
		return map[string]any{"i64": spell(p, a.Offset)}
	}
	t := p.Tensors[a.Tensor]
	if a.Rows { // as many as there can be, so that the offsets are trusted
		return map[string]any{"i32": math.MaxInt32}
	}
	if !t.ByValue {
		return map[string]any{"tensor": t.UID}
	}
	bits, kind := t.Type.Carry(*cmp.Or(t.Default, new(0.0))), t.Type.Carrier()
	switch v := math.Float32frombits(uint32(bits)); {
	case kind == tensor.I64:
		return map[string]any{"i64": int64(bits)}
	case kind == tensor.I32, v-v != 0: // JSON has no infinity or NaN, but an i32 has their bits
		return map[string]any{"i32": int32(bits)}
	default:
		return map[string]any{"f32": v}
	}
}
