package main

import (
	"cmp"

	"hipdnn/internal/codeobject"
	"hipdnn/plan"
	"hipdnn/target"
)

const manifestVersion = 1

// manifest is all that another program needs to launch a code object's kernels.
type manifest struct {
	Version        int              `json:"version"`
	Arch           string           `json:"arch"`
	WorkspaceBytes int              `json:"workspace_bytes"`
	Tensors        []manifestTensor `json:"tensors"`
	Launches       []manifestLaunch `json:"launches"`
}

type manifestTensor struct {
	UID       int64  `json:"uid"`
	Name      string `json:"name"`
	Bytes     int    `json:"bytes"`
	Alignment int    `json:"alignment"`
	Output    bool   `json:"output"`
}

type manifestLaunch struct {
	Kernel      string             `json:"kernel"`
	Grid        [3]int             `json:"grid"`
	Block       [3]int             `json:"block"`
	SharedBytes int                `json:"shared_bytes"`
	Args        []map[string]int64 `json:"args"`
	BytesMoved  int                `json:"bytes_moved"`
	FLOPs       int                `json:"flops"`
	*resources
}

// resources come from the code object, and are left out where there is none.
type resources struct {
	VGPRs        int `json:"vgprs"`
	SGPRs        int `json:"sgprs"`
	LDSBytes     int `json:"lds_bytes"`
	ScratchBytes int `json:"scratch_bytes"`
	Waves        int `json:"waves_per_simd,omitempty"` // left out for a chip that is not known
}

// resourcesOf takes the workgroup's size from the code if threads is 0.
func resourcesOf(k *codeobject.Kernel, arch string, threads, dynamicLDS int) *resources {
	r := &resources{VGPRs: k.VGPRs, SGPRs: k.SGPRs, LDSBytes: k.LDSBytes, ScratchBytes: k.ScratchBytes}
	if chip, err := target.Lookup(arch); err == nil {
		r.Waves = chip.WavesPerSIMD(k.VGPRs, k.LDSBytes+dynamicLDS, cmp.Or(threads, k.MaxThreads))
	}
	return r
}

func describe(p *plan.Plan) (m manifest, err error) {
	m = manifest{Version: manifestVersion, Arch: p.Arch, WorkspaceBytes: p.WorkspaceBytes}
	var compiled map[string]*codeobject.Kernel
	if p.Code != nil {
		if compiled, err = codeobject.Read(p.Code); err != nil {
			return m, err
		}
	}
	for _, t := range p.Tensors {
		m.Tensors = append(m.Tensors, manifestTensor{t.UID, t.Name, t.Bytes(), t.Alignment, t.Output})
	}
	for _, l := range p.Launches {
		out := manifestLaunch{
			Kernel: l.Kernel, Grid: [3]int{l.Blocks, 1, 1}, Block: [3]int{l.Threads, 1, 1},
			SharedBytes: l.SharedBytes, BytesMoved: l.BytesMoved, FLOPs: l.FLOPs,
		}
		for _, a := range l.Args {
			if a.Tensor == plan.Workspace {
				out.Args = append(out.Args, map[string]int64{"workspace": int64(a.Offset)})
			} else {
				out.Args = append(out.Args, map[string]int64{"tensor": p.Tensors[a.Tensor].UID})
			}
		}
		if k := compiled[l.Kernel]; k != nil {
			out.resources = resourcesOf(k, p.Arch, l.Threads, l.SharedBytes)
		}
		m.Launches = append(m.Launches, out)
	}
	return m, nil
}
