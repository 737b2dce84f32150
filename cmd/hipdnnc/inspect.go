package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"hipdnn/internal/build"
	"hipdnn/internal/codeobject"
	"hipdnn/jit"
	"hipdnn/plan"
	"hipdnn/tensor"
)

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
	*resources
}

// resources come from the code object, and are left out where there is none.
type resources struct {
	VGPRs        int `json:"vgprs"`
	SGPRs        int `json:"sgprs"`
	LDSBytes     int `json:"lds_bytes"`
	ScratchBytes int `json:"scratch_bytes"`
}

func describe(p *plan.Plan) (m manifest, err error) {
	m = manifest{Version: 1, Arch: p.Arch, WorkspaceBytes: p.WorkspaceBytes}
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
		out := manifestLaunch{Kernel: l.Kernel, Grid: [3]int{l.Blocks, 1, 1}, Block: [3]int{l.Threads, 1, 1}, SharedBytes: l.SharedBytes}
		for _, a := range l.Args {
			if a.Tensor == plan.Workspace {
				out.Args = append(out.Args, map[string]int64{"workspace": int64(a.Offset)})
			} else {
				out.Args = append(out.Args, map[string]int64{"tensor": p.Tensors[a.Tensor].UID})
			}
		}
		if k := compiled[l.Kernel]; k != nil {
			out.resources = &resources{k.VGPRs, k.SGPRs, k.LDSBytes, k.ScratchBytes}
		}
		m.Launches = append(m.Launches, out)
	}
	return m, nil
}

func inspectCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "inspect GRAPH",
		Short: "Show a graph's buffers, launches and the resources of its kernels",
		Long: "Show a graph's buffers, launches and the resources of its kernels.\n\n" +
			"Registers and scratch memory are read from the compiled code, and left out if the chip's compiler is not installed.",
		Example: "  hipdnnc inspect graph.json --arch gfx1100 --json",
		Args:    cobra.ExactArgs(1),
	}
	arch := c.Flags().String("arch", defaultArch, archUsage("chip"))
	asJSON := c.Flags().Bool("json", false, "print JSON")
	c.RunE = func(c *cobra.Command, args []string) error {
		g, err := readGraph(c, args[0])
		if err != nil {
			return err
		}
		u, err := build.Schedule(g, *arch)
		if err != nil {
			return err
		}
		done := progress(c, "compiling for "+*arch)
		p, err := u.Compile(c.Context())
		if done(); errors.Is(err, jit.ErrMissing) {
			fmt.Fprintln(c.ErrOrStderr(), "hipdnnc: no register figures:", err)
			p = u.Plan()
		} else if err != nil {
			return err
		}
		m, err := describe(p)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(c, m)
		}
		return printPlan(c, p, m)
	}
	return c
}

func printPlan(c *cobra.Command, p *plan.Plan, m manifest) error {
	w := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%q on %s, with %d bytes of workspace\n\nTENSOR\tUID\tUSE\tSHAPE\tBYTES\n", p.Name, p.Arch, p.WorkspaceBytes)
	for _, t := range p.Tensors {
		fmt.Fprintf(w, "%q\t%d\t%s\t%s\t%d\n", t.Name, t.UID, map[bool]string{false: "input", true: "output"}[t.Output], tensor.Shape(t.Type, t.Dims), t.Bytes())
	}
	fmt.Fprintln(w, "\nKERNEL\tGRID\tBLOCK\tLDS\tVGPRS\tSGPRS\tSCRATCH")
	for _, l := range m.Launches {
		figures := fmt.Sprint(l.SharedBytes, strings.Repeat("\t-", 3))
		if r := l.resources; r != nil {
			figures = fmt.Sprintf("%d\t%d\t%d\t%d", l.SharedBytes+r.LDSBytes, r.VGPRs, r.SGPRs, r.ScratchBytes)
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%s\n", l.Kernel, l.Grid[0], l.Block[0], figures)
	}
	return w.Flush()
}
