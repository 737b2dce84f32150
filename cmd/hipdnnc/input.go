package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hipdnn"
	"hipdnn/format/onnx"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/internal/toolchain/codeobject"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/tensor"
)

// input is a graph, and the plan file that it came in, if any.
type input struct {
	graph *ops.Graph
	plan  []byte
	size  int    // its position among the plan's sizes
	label string // that tells it from the file's other sizes
	// sizes has a value for each run-time size, if --dim gives any.
	sizes map[string]int
}

// readSizes returns a file's graphs, of which a model may have several. The examples may give its dims.
func readSizes(c *cobra.Command, path string, examples map[string]*tensor.Array) ([]input, error) {
	data, err := readFile(c, path)
	if err != nil {
		return nil, err
	}
	all, err := parseSizes(c, path, data, examples)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return all, nil
}

// readInput is readSizes for a command that takes one graph.
func readInput(c *cobra.Command, path string) (input, error) { return only(readSizes(c, path, nil)) }

// only takes a plan's first size, and refuses several of a model.
func only(all []input, err error) (input, error) {
	if err == nil && len(all) > 1 && (all[0].plan == nil || all[0].sizes != nil) {
		err = badUsage("this command takes one value for each --dim")
	}
	if err != nil {
		return input{}, err
	}
	return all[0], nil
}

func parseSizes(c *cobra.Command, path string, data []byte, examples map[string]*tensor.Array) ([]input, error) {
	switch {
	case codeobject.IsContainer(data):
		return nil, badUsage("it holds device code but no graph; use inspect, or give a graph or a plan")
	case !plan.Is(data) && (onnx.Is(data) || strings.EqualFold(filepath.Ext(path), ".onnx")):
		return readModel(c, path, data, examples)
	}
	graphs, err := parseGraphs(c, data)
	if err != nil {
		return nil, err
	}
	flags, err := readDimFlags(c)
	if err != nil {
		return nil, err
	}
	forModels := []string{"precision", "bind", "typical"}
	if len(graphs[0].graph.Dims) == 0 || len(flags.ranges) > 0 {
		forModels = append(forModels, "dim")
	}
	if slices.ContainsFunc(forModels, c.Flags().Changed) {
		return nil, badUsage("--dim, --precision and --bind are for ONNX models, and it is none; so is --typical. " +
			"Here --dim can only give a value to a dim that has a range")
	}
	var all []input
	for _, in := range graphs {
		sized, err := atValues(in, flags.values)
		if err != nil {
			return nil, err
		}
		all = append(all, sized...)
	}
	return all, nil
}

// parseGraphs reads a graph, or those of a plan.
func parseGraphs(c *cobra.Command, data []byte) (all []input, err error) {
	if !plan.Is(data) {
		read := graphfile.Unmarshal
		if scale := c.Flags().Lookup("missing-scale"); scale != nil && scale.Value.String() == "rsqrt" {
			read = graphfile.UnmarshalRsqrt
		}
		g, err := read(data)
		return []input{{graph: g}}, err
	}
	file, err := plan.Unmarshal(data)
	if err != nil {
		return nil, err
	}
	plans := slices.DeleteFunc(slices.Clone(file.Plans), func(p *plan.Plan) bool {
		return p.Arch != file.Plans[0].Arch
	})
	for i, p := range plans {
		in := input{plan: data, size: i}
		if in.graph, err = graphfile.FromPlan(file, p); err != nil {
			return nil, err
		} else if len(plans) > 1 && len(p.Tensors) > 0 {
			in.label = fmt.Sprint(p.Tensors[0].Dims)
		}
		all = append(all, in)
	}
	return all, nil
}

func backendFlag(c *cobra.Command) *string {
	return choiceFlag(c, "backend", string(jit.HIP), "the language of the kernels; llvm is for AMD chips",
		string(jit.HIP), string(jit.LLVM))
}

// backendFor returns the back end that a flag names, or that asking for its source implies.
func backendFor(c *cobra.Command, flag, wanted string) (jit.Backend, error) {
	if wanted != string(jit.HIP) && wanted != string(jit.LLVM) {
		return jit.Backend(flag), nil
	}
	if flag != wanted && c.Flags().Changed("backend") {
		return "", badUsage("the back end %s does not make %s source; leave out --backend", flag, wanted)
	}
	return jit.Backend(wanted), nil
}

// runFlags are the flags of the commands that run graphs.
type runFlags struct {
	device  string
	backend *string
	seed    uint64
}

func (f *runFlags) add(c *cobra.Command, moreDevices string) {
	c.Flags().Uint64Var(&f.seed, "seed", 0, "seed of the test data")
	f.addDevice(c, moreDevices)
}

func (f *runFlags) addDevice(c *cobra.Command, moreDevices string) {
	c.Flags().StringVar(&f.device, "device", "",
		"hip, cuda, host"+moreDevices+", or an emulated chip such as host:gfx942 (default: the best present)")
	f.backend = backendFlag(c)
}

// withCode loads a plan or compiles a graph, calls use, and closes the code.
func (f *runFlags) withCode(c *cobra.Command, in input, use func(e *runtime.Executable) error) error {
	e, err := f.load(c, in)
	if err != nil {
		return err
	}
	if in.size >= len(e.Sizes()) {
		return errors.Join(badUsage("the plan has no code of that size for %s", e.Device().Name), e.Close())
	}
	return errors.Join(use(e.Sizes()[in.size]), e.Close())
}

func (f *runFlags) load(c *cobra.Command, in input) (*runtime.Executable, error) {
	if in.plan != nil {
		return runtime.LoadFile(in.plan, f.device)
	}
	defer progress(c, fmt.Sprintf("compiling %q", in.graph.Name))()
	options := []hipdnn.Option{hipdnn.WithDevice(f.device)}
	if c.Flags().Changed("backend") {
		options = append(options, hipdnn.WithBackend(*f.backend))
	}
	p, err := hipdnn.Compile(c.Context(), in.graph, options...)
	if err != nil {
		return nil, err
	}
	return p.Executable, nil
}

// eachInput carries on past failures, reports each as it happens, and returns the gravest.
func eachInput(c *cobra.Command, paths []string, use func(path string, in input) error) error {
	failed, bad := 0, false
	for _, path := range paths {
		all, err := readSizes(c, path, nil)
		for i := 0; i < len(all) && err == nil; i++ {
			if err = use(path+all[i].label, all[i]); err != nil {
				err = fmt.Errorf("%s: %w", path+all[i].label, err)
			}
		}
		if len(paths) == 1 {
			return err
		}
		if err != nil {
			failed, bad = failed+1, bad || exitStatus(err) == exitBadInput
			fmt.Fprintln(c.ErrOrStderr(), "hipdnnc:", err)
		}
	}
	if failed == 0 {
		return nil
	}
	err := fmt.Errorf("%d of %d graphs failed", failed, len(paths))
	if bad {
		return badInput{err}
	}
	return err
}
