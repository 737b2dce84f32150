package build

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"hipdnn/codegen/hip"
	"hipdnn/codegen/llvm"
	"hipdnn/internal/base/num"
	"hipdnn/internal/toolchain/rtc"
	"hipdnn/ir"
	"hipdnn/ir/kernel"
	"hipdnn/jit"
	"hipdnn/passes/schedule"
	"hipdnn/plan"
	"hipdnn/target"
	"hipdnn/tensor/index"
)

// kernels schedules equal functions once, as the layers of a model are.
func kernels(m *ir.Module, chip *target.Chip) []*kernel.Kernel {
	type original struct {
		number   int // among the distinct functions
		position int // among all
	}
	streamed := streamedBuffers(m, chip)
	distinct, known := &ir.Module{}, map[string]original{}
	originals, buffers := make([]original, len(m.Funcs)), make([][]*ir.Buffer, len(m.Funcs))
	for i, f := range m.Funcs {
		var text string
		text, buffers[i] = f.Signature()
		for _, b := range buffers[i] {
			text += fmt.Sprint(" ", streamed[i][b])
		}
		if _, isKnown := known[text]; !isKnown {
			known[text], distinct.Funcs = original{len(distinct.Funcs), i}, append(distinct.Funcs, f)
		}
		originals[i] = known[text]
	}
	scheduled, all := schedule.Kernels(distinct, chip), make([]*kernel.Kernel, len(m.Funcs))
	isBrief := func(i int) bool { return mayStartEarly(m.Funcs[i], scheduled[originals[i].number], chip) }
	holdsBackNext := make([]bool, len(scheduled))
	for i, f := range m.Funcs { // what follows a variant is another that does not run with it
		if chip.DependentLaunch && (!isBrief(i) || i+1 < len(m.Funcs) && !f.IsVariant && !isBrief(i+1)) {
			holdsBackNext[originals[i].number] = true
		}
	}
	for i, o := range originals {
		k := scheduled[o.number]
		if o.position != i {
			all[i] = withBuffers(k, buffers[o.position], buffers[i])
			continue
		}
		markAliases(k, m.Funcs[i])
		for _, param := range k.Params {
			param.Streamed = streamed[i][param.Buffer]
		}
		if chip.DependentLaunch && len(m.Funcs) > 1 {
			k.MakeDependent(!holdsBackNext[o.number])
		}
		all[i] = k
	}
	return all
}

// mayStartEarly reports whether a kernel is brief enough to start beside another, or to have one start beside it. The
// workgroups of a longer one would then be spread unevenly over the compute units, unless each takes a whole one.
func mayStartEarly(f *ir.Func, k *kernel.Kernel, chip *target.Chip) bool {
	mostBytes := 3 << 20
	if k.SharedBytes > chip.SharedBytes/2 {
		mostBytes = 10 << 20
	}
	return bytesMoved(f, ir.OpLoad)+bytesMoved(f, ir.OpStore) < mostBytes
}

// withBuffers returns a copy of a kernel whose parameters stand for other buffers.
func withBuffers(k *kernel.Kernel, own, others []*ir.Buffer) *kernel.Kernel {
	repeat := *k
	repeat.Params = slices.Clone(k.Params)
	for i, param := range k.Params {
		repeat.Params[i] = new(*param)
		repeat.Params[i].Buffer = others[slices.Index(own, param.Buffer)]
	}
	return &repeat
}

// Distinct returns the kernels without their repeats.
func (u *Unit) Distinct() []*kernel.Kernel {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(u.Kernels), func(k *kernel.Kernel) (repeat bool) {
		repeat, seen[k.Name] = seen[k.Name], true
		return repeat
	})
}

// Source returns the kernels in the back end's language.
func (u *Unit) Source() string { return u.source(u.Distinct()) }

var kernelNumber = regexp.MustCompile(`_kernel\d+`)

// SourceAt returns what tells apart the kernels that run at some run-time sizes, whatever the other variants are.
func (u *Unit) SourceAt(sizes map[string]int) string {
	if len(u.Module.Dims) == 0 {
		return u.Source()
	}
	values := map[index.Dim]index.Dim{}
	for i, r := range u.Module.Dims {
		values[u.Module.Symbols[i]] = index.Const(sizes[r.Name] / max(r.Multiple, 1))
	}
	var running []*kernel.Kernel
	for i, f := range u.Module.Funcs {
		if len(f.When.Resize(values)) == 0 {
			running = append(running, u.Kernels[i])
		}
	}
	return kernelNumber.ReplaceAllString(u.source(running), "")
}

func (u *Unit) source(kernels []*kernel.Kernel) string {
	if u.Backend == jit.LLVM {
		return llvm.Source(u.Chip, kernels...)
	}
	return hip.Source(u.Chip, kernels...)
}

// Assembly compiles the source and lists the result.
func (u *Unit) Assembly(ctx context.Context) (string, error) {
	c, err := jit.New(u.Arch, u.Backend)
	if err != nil {
		return "", err
	}
	if u.checksForSpills() { // which may change the kernels
		if _, err := u.Compile(ctx); err != nil {
			return "", err
		}
	}
	return c.Assembly(ctx, u.Source(), u.Distinct())
}

// modules deals the kernels out to code objects. Their number does not depend on the machine, so that its output does
// not.
func (u *Unit) modules() [][]*kernel.Kernel {
	const each, leastForVariants, most = 8, 8, 16
	distinct := u.Distinct()
	// AMD's compiler holds one lock for its whole process.
	if u.isForRealAMDChip() && !rtc.Isolated() || u.Whole {
		return [][]*kernel.Kernel{distinct}
	}
	count := min(num.CeilDiv(len(distinct), each), most)
	// Even one layer has several large variants. The host's compiler takes too long to start for this to pay.
	if u.Module != nil && len(u.Module.Dims) > 0 && !strings.HasPrefix(u.Arch, "host") {
		count = max(count, min(len(distinct), leastForVariants))
	}
	modules := make([][]*kernel.Kernel, count)
	for i, k := range distinct {
		modules[i%len(modules)] = append(modules[i%len(modules)], k)
	}
	return modules
}

// cores keeps the process's compilers from outnumbering them.
var cores = semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))

// Compile returns a plan that can run. An AMD kernel that spills is scheduled again, with smaller tiles.
func (u *Unit) Compile(ctx context.Context) (*plan.Plan, error) {
	for {
		p, err := u.compileAsScheduled(ctx)
		if err != nil || !u.checksForSpills() {
			return p, err
		}
		if changed, err := u.shrinkSpillingKernels(p); err != nil || !changed {
			return p, err
		}
	}
}

// compileAsScheduled compiles many kernels in parallel.
func (u *Unit) compileAsScheduled(ctx context.Context) (*plan.Plan, error) {
	c, err := jit.New(u.Arch, u.Backend)
	if err != nil {
		return nil, err
	}
	modules, homes := u.modules(), map[string]int{}
	code := make([][]byte, len(modules))
	group, ctx := errgroup.WithContext(ctx)
	for i, kernels := range modules {
		for _, k := range kernels {
			homes[k.Name] = i
		}
		group.Go(func() (err error) {
			if len(modules) > 1 {
				if err := cores.Acquire(ctx, 1); err != nil {
					return err
				}
				defer cores.Release(1)
			}
			code[i], err = c.Compile(ctx, u.source(kernels), kernels)
			return err
		})
	}
	p := u.Plan()
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, l := range p.Launches {
		p.Launches[i].Module = homes[l.Kernel]
	}
	p.Code, p.MoreCode = code[0], append(p.MoreCode, code[1:]...)
	return p, nil
}
