package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hipdnn"
	"hipdnn/internal/codeobject"
	"hipdnn/internal/graphfile"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
)

// input is a graph, and the plan file that it came in, if any.
type input struct {
	graph *ops.Graph
	plan  []byte
}

func readInput(c *cobra.Command, path string) (input, error) {
	data, err := readFile(c, path)
	if err != nil {
		return input{}, err
	}
	in, err := parseInput(data)
	if err != nil {
		return in, fmt.Errorf("%s: %w", path, err)
	}
	return in, nil
}

func parseInput(data []byte) (in input, err error) {
	switch {
	case codeobject.IsContainer(data):
		return in, badUsage("it holds device code but no graph; use inspect, or give a graph or a plan")
	case plan.Is(data):
		file, err := plan.Unmarshal(data)
		if err != nil {
			return in, err
		}
		in.plan, data = data, file.Graph
	}
	in.graph, err = graphfile.Unmarshal(data)
	return in, err
}

func backendFlag(c *cobra.Command) *string {
	return choiceFlag(c, "backend", string(jit.HIP), "the language of the kernels; llvm is for AMD chips", string(jit.HIP), string(jit.LLVM))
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
	c.Flags().StringVar(&f.device, "device", "", "hip, cuda, host"+moreDevices+", or an emulated chip such as host:gfx942 (default: the best present)")
	f.backend = backendFlag(c)
}

// withCode loads a plan or compiles a graph, calls use, and closes the code.
func (f *runFlags) withCode(c *cobra.Command, in input, use func(e *runtime.Executable) error) error {
	e, err := f.load(c, in)
	if err != nil {
		return err
	}
	return errors.Join(use(e), e.Close())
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
		in, err := readInput(c, path)
		if err == nil {
			if err = use(path, in); err != nil {
				err = fmt.Errorf("%s: %w", path, err)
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
