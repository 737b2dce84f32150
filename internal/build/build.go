// Package build takes a graph through the compiler's stages, for the library and the command alike.
package build

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"hipdnn/codegen/hip"
	"hipdnn/codegen/llvm"
	"hipdnn/engine/knob"
	"hipdnn/format/graphjson"
	"hipdnn/internal/atomicfile"
	"hipdnn/internal/ident"
	"hipdnn/internal/logging"
	"hipdnn/internal/num"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/passes"
	"hipdnn/passes/schedule"
	"hipdnn/plan"
	"hipdnn/target"
)

// Unit is a graph that has been scheduled for one architecture.
type Unit struct {
	Arch    string
	Backend jit.Backend
	Chip    *target.Chip
	Module  *ir.Module // fused
	Kernels []*kernel.Kernel

	Knobs   knob.Settings
	Unfused bool // sends every tensor of the graph through memory
	// TuningFile is the record that Choices come from, if those are nil. See [tuning.Path].
	TuningFile string
	Choices    *ir.Choices
}

// New returns a unit with nothing scheduled yet, if the back end serves the architecture.
func New(arch string, backend jit.Backend) (*Unit, error) {
	chip, _, err := jit.ParseArch(arch)
	if err != nil {
		return nil, err
	}
	if err := backend.Serves(chip); err != nil {
		return nil, err
	}
	return &Unit{Arch: arch, Backend: backend, Chip: chip}, nil
}

// Schedule runs every stage that needs no compiler but this one.
func Schedule(g *ops.Graph, arch string, backend jit.Backend) (*Unit, error) {
	u, err := New(arch, backend)
	if err != nil {
		return nil, err
	}
	return u, u.Schedule(g, nil)
}

func (u *Unit) schedule(g *ops.Graph, choices *ir.Choices, after func(pass string)) (err error) {
	last := time.Now()
	done := func(pass string) {
		logging.Printf(zap.DebugLevel, "passes", "%s took %v", pass, time.Since(last))
		if last = time.Now(); after != nil {
			after(pass)
		}
	}
	if u.Module, err = g.Lower(); err != nil {
		return err
	}
	if u.Module.Funcs[0].Choices = choices; u.Unfused {
		passes.Separate(u.Module)
	}
	done("lower")
	if err := record(g); err != nil {
		logging.Printf(zap.WarnLevel, "graph", "HIPDNN_LOG_GRAPH_DIR: %v", err)
	}
	if err := passes.Run(u.Module, u.Chip, done); err != nil {
		return err
	}
	u.Kernels = schedule.Kernels(u.Module, u.Chip)
	logging.Printf(zap.DebugLevel, "passes", "schedule took %v", time.Since(last))
	return nil
}

// record writes a graph where HIPDNN_LOG_GRAPH_DIR asks for it.
func record(g *ops.Graph) error {
	dir := os.Getenv("HIPDNN_LOG_GRAPH_DIR")
	if dir == "" {
		return nil
	}
	data, err := graphjson.Marshal(g)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	sum := sha256.Sum256(data)
	return atomicfile.Write(filepath.Join(dir, fmt.Sprintf("%s_%x.json", ident.Stem(g.Name, "graph"), sum[:4])), data, 0o666)
}

// Source returns the kernels in the back end's language.
func (u *Unit) Source() string {
	if u.Backend == jit.LLVM {
		return llvm.Source(u.Chip, u.Kernels...)
	}
	return hip.Source(u.Chip, u.Kernels...)
}

// Assembly compiles the source and lists the result.
func (u *Unit) Assembly(ctx context.Context) (string, error) {
	c, err := jit.New(u.Arch, u.Backend)
	if err != nil {
		return "", err
	}
	return c.Assembly(ctx, u.Source(), u.Kernels)
}

// Compile returns a plan that can run.
func (u *Unit) Compile(ctx context.Context) (*plan.Plan, error) {
	c, err := jit.New(u.Arch, u.Backend)
	if err != nil {
		return nil, err
	}
	p := u.Plan()
	if p.Code, err = c.Compile(ctx, u.Source(), u.Kernels); err != nil {
		return nil, err
	}
	return p, nil
}

// Plan returns the plan without its code.
func (u *Unit) Plan() *plan.Plan {
	p := &plan.Plan{Name: u.Module.Name, Arch: u.Arch, WorkspaceBytes: u.Module.WorkspaceBytes(), Constants: u.Module.Constants}
	args := map[*ir.Buffer]plan.Arg{}
	for _, b := range u.Module.Buffers {
		switch b.Role {
		case ir.Temp:
			args[b] = plan.Arg{Tensor: plan.Workspace, Offset: b.Offset}
		case ir.Constant:
			args[b] = plan.Arg{Tensor: plan.Constants, Offset: b.Offset}
		default:
			args[b] = plan.Arg{Tensor: len(p.Tensors)}
			p.Tensors = append(p.Tensors, plan.Tensor{Desc: b.Desc, Output: b.Role == ir.Output, ByValue: b.Role == ir.Scalar, Default: b.Default})
			if t := &p.Tensors[len(p.Tensors)-1]; b.Ragged != nil {
				t.Ragged, t.RaggedMultiplier = b.Ragged.Name, b.RaggedMultiplier
			}
		}
	}
	for i, k := range u.Kernels {
		l := plan.Launch{FLOPs: flops(u.Module.Funcs[i]), Kernel: k.Name, Blocks: k.Blocks, Threads: k.AllThreads(), SharedBytes: hip.DynamicShared(u.Chip, k)}
		for _, m := range k.Params {
			arg := args[m.Buffer]
			if arg.Boxes = m.Boxes; m.Boxes == nil {
				l.BytesMoved += min(m.Buffer.Bytes(), m.Buffer.DenseBytes())
			}
			l.Args = append(l.Args, arg)
		}
		p.Launches = append(p.Launches, l)
	}
	return p
}

// flops counts the arithmetic of a function, with each library function as one operation.
func flops(f *ir.Func) (total int) {
	for _, n := range f.Nodes {
		switch {
		case n.Op == ir.OpContract:
			total += 2 * num.Product(n.Loops())
		case n.Op == ir.OpScores:
			total += 2 * num.Product(n.Loops())
		case n.Op == ir.OpChain || n.Op == ir.OpAttend:
			total += 2 * n.Args[0].Elements() * n.Dims[len(n.Dims)-1]
		case n.Op == ir.OpReduce:
			total += n.Args[0].Elements()
		case n.Op.Scalar() && n.Op != ir.OpCast && n.Op != ir.OpRelax:
			total += n.Elements()
		}
	}
	return total
}
