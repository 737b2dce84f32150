package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"hipdnn/format/onnx"
	"hipdnn/internal/driver/aot"
	"hipdnn/internal/driver/build"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/jit"
	"hipdnn/plan"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

type inspectFlags struct {
	arch, extract string
	backend       *string
	json          bool
	cuts          []string // why each kernel of a graph ends where it does
}

func inspectCommand() *cobra.Command {
	c := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Show the kernels of a graph, plan, bundle, kpack archive or binary",
		Long: `Show each kernel's registers, LDS, scratch memory and waves per SIMD. For AMD code it also
counts the instructions of each matrix loop, and the share of an iteration's products that lies
between a global load and its wait. FILL is the share of the compute units that have a workgroup,
over all rounds, on the chip's largest board.

FILE is a graph, a plan, an offload bundle, a kpack archive, a code object, or an ELF file with a fat
binary from any compiler. For a graph or a plan it also shows buffers, launches, bytes moved and FLOPs,
and for a graph why each kernel ends where it does.

A graph is compiled for --arch first; if that chip's compiler is not installed, the figures that come
from the code are left out. For other files --arch picks among their entries, or names the chip
of a code object that does not.`,
		Example: "  hipdnnc inspect graph.json --arch gfx1100 --json\n" +
			"  hipdnnc inspect libkernels.so --extract objects",
		Args: cobra.ExactArgs(1),
	}
	f := inspectFlags{backend: backendFlag(c)}
	c.Flags().StringVar(&f.arch, "arch", "", archUsage("chip (for a graph, "+defaultArch+" by default)"))
	c.Flags().StringVar(&f.extract, "extract", "", "write the code objects into this folder")
	c.Flags().BoolVar(&f.json, "json", false, "print JSON; for a plan, of one entry")
	c.RunE = func(c *cobra.Command, args []string) error {
		data, err := readFile(c, args[0])
		if err != nil {
			return err
		}
		show := f.showPlans
		if codeobject.IsContainer(data) {
			show = f.showContainer
		}
		objects, err := show(c, args[0], data)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if f.extract == "" {
			return nil
		}
		return writeFolder(f.extract, objectFiles(objects), args[0])
	}
	return c
}

// objectFiles names each object after its architecture, which may be anything in a foreign file.
func objectFiles(objects []codeobject.Object) (files []aot.File) {
	uses := map[string]int{}
	for _, o := range objects {
		name := strings.Map(func(r rune) rune {
			if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || strings.ContainsRune(":+-", r) {
				return r
			}
			return '_'
		}, fmt.Sprintf("%.100s", o.Arch))
		if name == "" {
			name = "code"
		}
		uses[name]++
		if uses[name] > 1 {
			name += fmt.Sprint(".", uses[name])
		}
		files = append(files, aot.File{Name: name + ".hsaco", Data: o.Code})
	}
	return files
}

// picks reports whether --arch selects an entry: by its target id or by its processor.
func (f *inspectFlags) picks(arch string) bool {
	return f.arch == "" || arch == f.arch || f.arch != "host" && strings.HasPrefix(arch, f.arch+":") ||
		(&plan.Plan{Arch: arch}).Fits(f.arch)
}

func (f *inspectFlags) plans(c *cobra.Command, path string, data []byte) ([]*plan.Plan, error) {
	if plan.Is(data) {
		file, err := plan.Unmarshal(data)
		if err != nil {
			return nil, err
		}
		plans := slices.DeleteFunc(slices.Clone(file.Plans), func(p *plan.Plan) bool { return !f.picks(p.Arch) })
		if len(plans) == 0 {
			return nil, badUsage("it has no code for %s, only for %s", f.arch, strings.Join(file.Archs(), ", "))
		}
		return plans, nil
	}
	in, err := only(parseSizes(c, path, data, nil))
	if err != nil {
		return nil, err
	}
	if f.arch == "" {
		f.arch = defaultArch
	}
	u, err := build.Schedule(in.graph, f.arch, jit.Backend(*f.backend))
	if err != nil {
		return nil, err
	}
	f.cuts = cuts(u)
	done := progress(c, "compiling for "+f.arch)
	p, err := u.Compile(c.Context())
	done()
	if errors.Is(err, jit.ErrMissing) && f.extract == "" {
		fmt.Fprintln(c.ErrOrStderr(), "hipdnnc: no register figures:", err)
		p, err = u.Plan(), nil
	}
	return []*plan.Plan{p}, err
}

func cuts(u *build.Unit) (lines []string) {
	for _, k := range u.Kernels {
		for _, m := range k.Params {
			if b := m.Buffer; m.Written && b.Reason != "" {
				name := strings.TrimSpace(printable(b.Name) + " " + tensor.Shape(b.Type, dim.OfAll(b.Root().Dims)))
				lines = append(lines, fmt.Sprintf("%s ends at %s: %s.\n", k.Name, name, b.Reason))
			}
		}
	}
	return lines
}

func (f *inspectFlags) showPlans(c *cobra.Command, path string, data []byte) (objects []codeobject.Object, err error) {
	plans, err := f.plans(c, path, data)
	for i := 0; i < len(plans) && err == nil; i++ {
		p := plans[i]
		for _, code := range p.Modules() {
			objects = append(objects, codeobject.Object{Arch: p.Arch, Code: code})
		}
		if len(p.Dims) > 0 && !f.json {
			if p, err = showSizes(c, p); err != nil {
				return nil, err
			}
		}
		var m manifest
		switch m, err = describe(p); {
		case err != nil:
		case !f.json:
			err = printPlan(c.OutOrStdout(), p, m)
			fmt.Fprint(c.OutOrStdout(), strings.Join(f.cuts, ""))
		case i == 0:
			if len(m.Constants) > 1<<20 { // a model's weights would drown the rest
				m.Constants = nil
			}
			err = printJSON(c, m)
		case p.Arch != plans[i-1].Arch:
			fmt.Fprintf(c.ErrOrStderr(), "hipdnnc: the plan also holds %s; choose it with --arch\n", p.Arch)
		}
	}
	return objects, err
}

// showSizes prints a plan's run-time sizes, and returns it at the values that --dim gives, or else at the upper ends.
func showSizes(c *cobra.Command, p *plan.Plan) (*plan.Plan, error) {
	flags, err := readDimFlags(c)
	if err != nil {
		return nil, err
	}
	sizes := p.Largest()
	for name, values := range flags.values {
		if i := slices.IndexFunc(p.Dims, func(r dim.Range) bool { return r.Name == onnx.DimName(name) }); i >= 0 {
			sizes[i] = values[0]
		}
	}
	sized, err := p.At(sizes...)
	if err != nil {
		return nil, badInput{err}
	}
	fmt.Fprintf(c.OutOrStdout(),
		"Run-time sizes %v, with at most %d bytes of workspace. At %s, %d of %d launches run:\n",
		p.Dims, p.WorkspaceBytes, dim.Describe(p.Dims, sizes), len(sized.Launches), len(p.Launches))
	return sized, nil
}

const resourceHeading = "VGPRS\tSGPRS\tLDS\tSCRATCH\tWAVES/SIMD"

func (r *resources) columns(dynamicLDS int) string {
	if r == nil {
		return "-\t-\t-\t-\t-"
	}
	waves := "-"
	if r.Waves > 0 {
		waves = fmt.Sprint(r.Waves)
	}
	return fmt.Sprintf("%d\t%d\t%d\t%d\t%s", r.VGPRs, r.SGPRs, dynamicLDS+r.LDSBytes, r.ScratchBytes, waves)
}

func printPlan(out io.Writer, p *plan.Plan, m manifest) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "%q on %s, with %d bytes of workspace and %d of constants\n\nTENSOR\tUID\tUSE\tSHAPE\tBYTES\n",
		p.Name, printable(p.Arch), p.WorkspaceBytes, len(p.Constants))
	for _, t := range p.Tensors {
		use := "input"
		if t.Output {
			use = "output"
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%d\n", printable(t.Name), t.UID, use, tensor.Shape(t.Type, t.Dims), t.Bytes())
	}
	fmt.Fprintln(w, "\nKERNEL\tGRID\tBLOCK\t"+resourceHeading+"\tFILL\tBYTES MOVED\tFLOPS")
	var kernels []kernelReport
	for _, l := range m.Launches {
		fmt.Fprintf(w, "%s\t%d\t%d\t%s\t%s\t%d\t%d\n", printable(l.Kernel), l.Grid[0], l.Block[0],
			l.columns(l.SharedBytes), percent(l.Fill), l.BytesMoved, l.FLOPs)
		if !slices.ContainsFunc(kernels, func(k kernelReport) bool { return k.Kernel == l.Kernel }) {
			kernels = append(kernels, kernelReport{l.Kernel, l.resources})
		}
	}
	printLoops(w, kernels)
	fmt.Fprintln(w)
	return w.Flush()
}

func percent(share float64) string {
	if share == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

// printLoops writes a table with a row for each matrix loop, if there are any.
func printLoops(w io.Writer, kernels []kernelReport) {
	heading := "\nInstructions in matrix loops, for each 16 x 16 x 16 product:\n" +
		"PRODUCTS\tVECTOR\tAGPR MOVES\tLDS\tGLOBAL\tBARRIERS\tLOAD TO WAIT\tKERNEL\n"
	for _, k := range kernels {
		for _, l := range cmp.Or(k.resources, &resources{}).Loops {
			fmt.Fprintf(w, "%s%g\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.0f%%\t%s\n", heading,
				l.Products, l.Vector, l.AGPRMoves, l.LDS, l.Global, l.Barriers, 100*l.LoadToWait, printable(k.Kernel))
			heading = ""
		}
	}
}

// printable quotes a name that holds anything a terminal would act on.
func printable(name string) string {
	if quoted := fmt.Sprintf("%q", name); len(quoted) != len(name)+2 {
		return quoted
	}
	return name
}

type objectReport struct {
	Arch    string         `json:"arch"`
	Within  string         `json:"within,omitempty"`
	Bytes   int            `json:"bytes"`
	Kernels []kernelReport `json:"kernels"`
	Problem string         `json:"problem,omitempty"` // why its kernels cannot be listed
}

type kernelReport struct {
	Kernel string `json:"kernel"`
	*resources
}

func (f *inspectFlags) showContainer(c *cobra.Command, _ string, data []byte) (picked []codeobject.Object, err error) {
	objects, err := codeobject.Unpack(data)
	if err != nil {
		return nil, badInput{err}
	}
	if len(objects) == 1 {
		objects[0].Arch = cmp.Or(objects[0].Arch, f.arch)
	}
	reports, archs := []objectReport{}, map[string]bool{}
	for _, o := range objects {
		archs[o.Arch] = true
		if !f.picks(o.Arch) {
			continue
		}
		r := objectReport{Arch: o.Arch, Within: o.Within, Bytes: len(o.Code), Kernels: []kernelReport{}}
		kernels, err := codeobject.Read(o.Code)
		if err != nil { // a bundle may also hold bitcode
			r.Problem = err.Error()
		}
		for _, name := range slices.Sorted(maps.Keys(kernels)) {
			r.Kernels = append(r.Kernels, kernelReport{name, resourcesOf(kernels[name], o.Arch, 0, 0)})
		}
		picked, reports = append(picked, o), append(reports, r)
	}
	if len(picked) == 0 {
		return nil, badUsage("it has no code for %s, only for %q",
			cmp.Or(f.arch, "any chip"), slices.Sorted(maps.Keys(archs)))
	}
	if f.json {
		return picked, printJSON(c, map[string]any{"version": manifestVersion, "code_objects": reports})
	}
	w := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, r := range reports {
		fmt.Fprintln(w,
			strings.TrimSpace(fmt.Sprintf("%s, %d bytes  %s  %s", printable(r.Arch), r.Bytes, printable(r.Within),
				r.Problem)))
		if len(r.Kernels) > 0 {
			fmt.Fprintln(w, "  "+resourceHeading+"\tKERNEL")
		}
		for _, k := range r.Kernels {
			fmt.Fprintf(w, "  %s\t%s\n", k.columns(0), printable(k.Kernel))
		}
		printLoops(w, r.Kernels)
	}
	return picked, w.Flush()
}
